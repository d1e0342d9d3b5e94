import { LandfallError } from '../common/errors.js';
import { onAbort, sleep, together, untilAborted, type Part } from '../common/lifecycle.js';
import { ER, hasErrno } from '../mysql/errors.js';
import { BinlogStream } from './binlog/stream.js';
import { Capture } from './capture.js';
import type { Checkpoint } from './checkpoint.js';
import { Checkpointer } from './checkpointer.js';
import { OutboxDrain } from './outbox-drain.js';
import { findGap, readServerLogs } from './resume.js';
import { Snapshots } from './snapshot/snapshots.js';
import type { Term } from './term.js';
import { watchTopics } from './topic-loss.js';
import { Transactions } from './binlog/transactions.js';

/** The server will not send its binlog from the checkpoint. */
export class Refused extends LandfallError {}

/** How long a stop waits for the end of a transaction, which would otherwise be published again. */
const FINISH_MS = 2000;
const QUIET_MS = 3000;

/**
 * After a reset, the server stays on the deleted file and sends heartbeats as if nothing were happening.
 * Our own checkpoints come back every second, so a quiet stream is a reason to look.
 */
async function watchForReset({ db }: Term, transactions: Transactions, signal: AbortSignal): Promise<void> {
  for (let seen = transactions.lastCommitReadAt; ; seen = transactions.lastCommitReadAt) {
    await sleep(QUIET_MS, signal);
    if (signal.aborted) return;
    if (transactions.lastCommitReadAt !== seen || !transactions.between) continue;
    const { position } = transactions;
    const gap = await findGap(db, db.settings, await readServerLogs(db), position);
    if (gap) throw new LandfallError(`The binlog cannot be followed: ${gap}.`);
  }
}

/**
 * Publishes the binlog from a checkpoint, until anything fails or the signal fires. A stop goes in order:
 * the stream ends between two transactions, Kafka takes what is queued, and the last checkpoint is written.
 */
export async function follow(term: Term, start: Checkpoint, signal: AbortSignal): Promise<void> {
  const { db, publisher } = term;
  const reading = new AbortController();
  const stream = new BinlogStream(db.settings);
  const snapshots = new Snapshots(term);
  const outbox = new OutboxDrain(term);
  const capture = new Capture(term, snapshots, outbox, start.highestIds);
  const transactions = new Transactions(start, start.readAt, {
    wants: (database, table) => capture.wants(database, table),
    statement(sql, database, commitMicros) {
      const recorded = capture.statement(sql, database, commitMicros);
      if (!recorded) return;
      stream.pause();
      // A failure leaves the stream paused, and ends the term at the next checkpoint.
      recorded.then(
        () => stream.resume(),
        () => undefined,
      );
    },
    unreadable: (reason) => capture.unreadable(reason),
    change(event) {
      capture.change(event);
      if (!publisher.full || stream.paused) return;
      stream.pause();
      void publisher.untilRoom(reading.signal).then(() => stream.resume());
    },
    committed() {
      capture.committed();
      if (signal.aborted) reading.abort();
    },
  });
  const checkpointer = new Checkpointer(term, transactions, capture, outbox);

  const { file: filename, position, gtidSet } = start;
  const read: Part = async (alive) => {
    onAbort(alive, () => reading.abort());
    await stream
      .follow(gtidSet ? { gtidSet } : { filename, position }, transactions, reading.signal)
      .catch((error: unknown) => {
        throw hasErrno(error, ER.BINLOG_UNREADABLE) ? new Refused(error.message) : error;
      });
    await untilAborted(alive);
  };
  const whileReading =
    (part: Part): Part =>
    (alive) =>
      part(reading.signal).then(() => untilAborted(alive));

  const forget = onAbort(signal, () => {
    if (transactions.between) reading.abort();
    else setTimeout(() => reading.abort(), FINISH_MS).unref();
  });
  await together(
    [
      read,
      whileReading((going) => snapshots.run(going)),
      whileReading((going) => watchTopics(term, going)),
      whileReading((going) => watchForReset(term, transactions, going)),
      (alive) => publisher.run(alive),
      // The one part that ends by itself, and so ends the others.
      (alive) => checkpointer.run(reading.signal, alive),
    ],
    new AbortController().signal,
  ).finally(forget);
}
