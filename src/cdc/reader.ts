import { retryUntilStopped, together } from '../common/lifecycle.js';
import type { Logger } from '../common/log.js';
import type { Connection } from '../mysql/connection.js';
import type { Database } from '../mysql/database.js';
import { withLock } from '../mysql/named-lock.js';
import type { Pipeline } from '../engine/pipeline.js';
import { withKafka, type KafkaClient } from '../kafka/client.js';
import { Publisher } from '../kafka/publisher.js';
import type { KafkaSettings } from '../kafka/settings.js';
import { follow, Refused } from './follow.js';
import { HeldEvents } from './held-events.js';
import { Snapshots } from './snapshot/snapshots.js';
import { prepareStart } from './start.js';
import type { Term } from './term.js';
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
/** How long a stop waits for Kafka. */
const GRACE_MS = 4000;
/** A reader that starts meanwhile waits no longer than this for the lock. */
const TURN_MS = 3000;

function termOf({ db, kafka, pipelines, log }: ReaderOptions, leader: Connection, client: KafkaClient): Term {
  const watched = new Watched(kafka.prefix, db.settings.database, pipelines);
  const publisher = new Publisher(client, new HeldEvents(leader), log);
  return { db, leader, watched, publisher, prefix: kafka.prefix, log };
}

/** Publishes staging rows from the binlog. Of a deployment's instances, one leads and the others stand by. */
export async function runReader(options: ReaderOptions, signal: AbortSignal): Promise<void> {
  const { db, kafka, log, onReady } = options;
  let refusal: string | undefined;

  const lead = (held: AbortSignal, leader: Connection): Promise<void> =>
    withKafka(kafka, async (client) => {
      const term = termOf(options, leader, client);
      const start = await client.closeOnAbort(held, () => prepareStart(term, refusal));
      refusal = undefined;
      const { file, position, gtidSet } = start;
      log.info({ file, position, byGtid: Boolean(gtidSet) }, 'reading the binlog');
      onReady?.();
      try {
        await client.closeOnAbort(held, () => follow(term, start, held), GRACE_MS);
      } catch (error) {
        if (error instanceof Refused) refusal = error.message;
        throw error;
      }
    });
  const onWaiting = (): void => {
    log.info('another instance is reading the binlog; standing by');
    onReady?.();
  };
  await retryUntilStopped(
    () => withLock(db.settings, READER_LOCK, { signal, wait: true, onWaiting }, lead),
    log,
    signal,
  );
}

/** Works on the snapshot requests for a few seconds, unless a reader is there to do it. Says whether it did. */
export function snapshotWithoutReader(options: ReaderOptions, signal: AbortSignal): Promise<boolean> {
  return withLock(options.db.settings, READER_LOCK, { signal, wait: false }, (held, leader) =>
    withKafka(options.kafka, async (client) => {
      const term = termOf(options, leader, client);
      const until = Date.now() + TURN_MS;
      const work = (): Promise<void> =>
        together(
          [(alive) => term.publisher.run(alive), (alive) => new Snapshots(term).drain(alive, until)],
          held,
        );
      await client.closeOnAbort(held, work).catch((error: unknown) => {
        if (!held.aborted) throw error;
      });
    }),
  );
}
