import { sleep } from '../common/lifecycle.js';
import type { Capture } from './capture.js';
import { saveCheckpoint } from './checkpoint.js';
import type { OutboxDrain } from './outbox-drain.js';
import type { Term } from './term.js';
import type { Transactions } from './binlog/transactions.js';

const CHECKPOINT_MS = 1000;

/** Moves the checkpoint, and only ever past whole transactions that Kafka has acknowledged. */
export class Checkpointer {
  constructor(
    private readonly term: Term,
    private readonly transactions: Transactions,
    private readonly capture: Capture,
    private readonly outbox: OutboxDrain,
  ) {}

  /** Writes a last checkpoint once the reading has ended, unless `alive` has fired too: that is a failure. */
  async run(reading: AbortSignal, alive: AbortSignal): Promise<void> {
    for (let last = false; !last;) {
      await this.outbox.publishLeftovers(this.transactions.readAt, reading);
      await sleep(CHECKPOINT_MS, reading);
      last = reading.aborted;
      if (alive.aborted) return;
      await this.#save(alive);
    }
  }

  async #save(alive: AbortSignal): Promise<void> {
    const { leader, publisher, prefix } = this.term;
    // These are taken in one tick, so they describe the same moment of the stream.
    const { position, readAt } = this.transactions;
    const [backfill, outboxIds] = [this.capture.takePendingBackfill(), this.outbox.takePublished()];
    if (!(await publisher.flushed(alive))) return;
    await this.outbox.remove(outboxIds);
    const highestIds = await this.capture.settle(backfill);
    await saveCheckpoint(leader, prefix, {
      ...position,
      readAt,
      highestIds,
      topicLengths: publisher.lengths(),
    });
  }
}
