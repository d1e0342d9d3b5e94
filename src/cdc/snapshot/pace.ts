import { sleep } from '../../common/lifecycle.js';
import { KafkaError } from '../../kafka/errors.js';
import { groupOf } from '../../kafka/settings.js';
import type { Term } from '../term.js';
import type { WatchedTable } from '../watched.js';

/** Live rows queue behind a snapshot's pending ones, so few of those may be ahead of the processors. */
const MAX_BACKLOG = 1000;
const STANDSTILL_MS = 2000;

/** Holds a snapshot to the speed of its pipeline's processors. */
export class Pace {
  readonly #processed = new Map<string, { count: number; movedAt: number }>();

  constructor(private readonly term: Term) {}

  async letProcessorsCatchUp(table: WatchedTable, signal: AbortSignal): Promise<void> {
    // Pacing is a courtesy, and one topic's failure must not end the term.
    await this.#wait(table, signal).catch((error: unknown) => {
      if (!(error instanceof KafkaError)) throw error;
    });
  }

  /** Processors that stand still are not waited for. */
  async #wait({ pipeline, topic }: WatchedTable, signal: AbortSignal): Promise<void> {
    if (!pipeline) return;
    const { admin } = this.term.publisher;
    const end = await admin.length(topic);
    while (!signal.aborted) {
      const committed = await admin.committed(groupOf(this.term, pipeline), topic);
      const count = [...committed.values()].reduce((sum, offset) => sum + offset, 0);
      if (count !== this.#processed.get(topic)?.count)
        this.#processed.set(topic, { count, movedAt: Date.now() });
      if (end - count <= MAX_BACKLOG || Date.now() - this.#processed.get(topic)!.movedAt > STANDSTILL_MS)
        return;
      await sleep(20, signal);
    }
  }
}
