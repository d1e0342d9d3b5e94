import { onAbort, persevere, sleep, together, untilAborted } from '../common/lifecycle.js';
import type { Logger } from '../common/log.js';
import type { Connection } from '../mysql/connection.js';
import type { Database } from '../mysql/database.js';
import { ER, hasErrno } from '../mysql/errors.js';
import { withLock } from '../mysql/named-lock.js';
import type { Id } from '../mysql/rows.js';
import { OUTBOX_TABLE } from '../pipeline/outbox.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { withKafka, type KafkaClient } from '../topics/client.js';
import { Publisher } from '../topics/publisher.js';
import type { KafkaSettings } from '../topics/settings.js';
import { BinlogStream } from './binlog-stream.js';
import { Capture } from './capture.js';
import { saveCheckpoint } from './checkpoint.js';
import { Snapshots } from './snapshots.js';
import { prepareStart } from './start.js';
import { Transactions } from './transactions.js';
import { Watched } from './watched.js';

export interface ReaderOptions {
  db: Database;
  kafka: KafkaSettings;
  /** Those that are off too: their tables are published all the same. */
  pipelines: Pipeline[];
  log: Logger;
  /** Called when this instance is reading, or standing by for another that is. */
  onReady?: () => void;
}

export const READER_LOCK = 'reader';
const CHECKPOINT_MS = 1000;
/** How long a stop waits for the end of a transaction, and then for Kafka. */
const GRACE_MS = 2500;

/** Reads from the checkpoint until the signal, or until anything fails. */
async function lead(
  { db, kafka: { prefix }, pipelines, log, onReady }: ReaderOptions,
  client: KafkaClient,
  leader: Connection,
  refusal: { message?: string },
  signal: AbortSignal,
): Promise<void> {
  const watched = new Watched(prefix, db.settings.database, pipelines);
  const publisher = new Publisher(client);
  const forget = onAbort(signal, () => client.close());
  const start = await prepareStart({
    db,
    leader,
    watched,
    publisher,
    prefix,
    log,
    refusal: refusal.message,
  }).finally(forget);
  refusal.message = undefined;
  const snapshots = new Snapshots(db, watched, publisher, prefix, log);
  const capture = new Capture(db, watched, publisher, snapshots, log, start.highestIds);
  const stream = new BinlogStream(db.settings);
  const stopped = new AbortController();
  const transactions = new Transactions(start, start.readAt, {
    wants: (database, table) => capture.wants(database, table),
    statement: (sql, database) => capture.statement(sql, database),
    unreadable: (reason) => capture.unreadable(reason),
    change(event) {
      capture.change(event);
      if (!publisher.full || stream.paused) return;
      stream.pause();
      void publisher.untilRoom(stopped.signal).then(() => stream.resume());
    },
    committed() {
      capture.committed();
      if (signal.aborted) stopped.abort();
    },
  });

  const checkpoint = async (alive: AbortSignal): Promise<{ readAt: number; unread: boolean }> => {
    const [{ position, readAt }, dues] = [transactions, capture.takeDues()];
    if (await publisher.flushed(alive)) {
      await capture.settle(dues);
      await saveCheckpoint(leader, prefix, { ...position, readAt, highestIds: dues.highestIds });
    }
    return { readAt, unread: dues.unreadAfter !== undefined };
  };

  const keepCheckpoints = async (alive: AbortSignal): Promise<void> => {
    // Entries that are still there once the stream has passed this moment were never shown by it.
    let leftovers: { upTo: Id | null; at: number } | undefined;
    for (let look = true; !stopped.signal.aborted;) {
      if (look && !leftovers) {
        const [last] = await db.rows<{ id: Id | null }>(`SELECT MAX(id) AS id FROM ${OUTBOX_TABLE}`);
        [leftovers, look] = [{ upTo: last!.id, at: Date.now() }, false];
      }
      await sleep(CHECKPOINT_MS, stopped.signal);
      const { readAt, unread } = await checkpoint(alive);
      look ||= unread;
      if (!leftovers || readAt < leftovers.at) continue;
      if (leftovers.upTo !== null) await capture.publishLeftovers(leftovers.upTo, stopped.signal);
      leftovers = undefined;
    }
  };

  const { file, position, gtidSet } = start;
  const follow = async (alive: AbortSignal): Promise<void> => {
    onAbort(alive, () => stopped.abort());
    await stream
      .follow(gtidSet ? { gtidSet } : { filename: file, position }, transactions, stopped.signal)
      .catch((error: unknown) => {
        if (hasErrno(error, ER.BINLOG_UNREADABLE)) refusal.message = error.message;
        throw error;
      });
    // The publisher and the last checkpoint outlive the stream.
    await untilAborted(alive);
  };

  const timers: NodeJS.Timeout[] = [];
  const forgetStop = onAbort(signal, () => {
    if (transactions.between) stopped.abort();
    timers.push(
      setTimeout(() => stopped.abort(), GRACE_MS),
      setTimeout(() => client.close(), 2 * GRACE_MS),
    );
  });
  log.info({ file, position, byGtid: Boolean(gtidSet) }, 'reading the binlog');
  onReady?.();
  try {
    await together(
      [
        follow,
        (alive) => publisher.run(alive),
        (alive) => snapshots.run(alive),
        async (alive) => {
          await keepCheckpoints(alive);
          await checkpoint(alive);
        },
      ],
      new AbortController().signal,
    );
  } finally {
    forgetStop();
    for (const timer of timers) clearTimeout(timer);
  }
}

/** Publishes staging rows from the binlog. Of a deployment's instances, one leads and the others stand by. */
export async function runReader(options: ReaderOptions, signal: AbortSignal): Promise<void> {
  const { db, kafka, log, onReady } = options;
  const refusal = {};
  const onWaiting = (): void => {
    log.info('another instance is reading the binlog; standing by');
    onReady?.();
  };
  const attempt = (): Promise<boolean> =>
    withLock(db.settings, READER_LOCK, { signal, wait: true, onWaiting }, (held, leader) =>
      withKafka(kafka, (client) => lead(options, client, leader, refusal, held)),
    );
  await persevere(attempt, log, signal);
}

/** Works off the snapshot requests, unless a reader is there to do it. Says whether it did. */
export function snapshotWithoutReader(
  { db, kafka, pipelines, log }: ReaderOptions,
  signal: AbortSignal,
): Promise<boolean> {
  return withLock(db.settings, READER_LOCK, { signal, wait: false }, (held) =>
    withKafka(kafka, (client) => {
      const publisher = new Publisher(client);
      const watched = new Watched(kafka.prefix, db.settings.database, pipelines);
      const snapshots = new Snapshots(db, watched, publisher, kafka.prefix, log);
      return together([(alive) => publisher.run(alive), (alive) => snapshots.drain(alive)], held);
    }),
  );
}
