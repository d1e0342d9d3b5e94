import type { PipelineWatch } from './pipeline-watch.js';
import type { Status } from './status.js';

export interface Point {
  /** Milliseconds since 1970. */
  at: number;
  /** In the order of the status's pipelines. */
  lag: (number | null)[];
  rowsPerSecond: (number | null)[];
  freshnessMs: (number | null)[];
}

const KEEP_MS = 15 * 60_000;

/** What the dashboard's charts show, so that they are filled when the page opens. */
export class History {
  #points: Point[] = [];

  add({ at: time, pipelines }: Status, watches: PipelineWatch[]): void {
    const at = Date.parse(time);
    const since = this.#points.at(-1)?.at ?? at;
    this.#points = this.#points.filter((point) => point.at > at - KEEP_MS);
    this.#points.push({
      at,
      lag: pipelines.map(({ lag }) => lag),
      rowsPerSecond: pipelines.map(({ rowsPerSecond }) => rowsPerSecond),
      // Where the processors run in another process, only their last batch's delay is known.
      freshnessMs: pipelines.map(
        ({ rowsPerSecond, freshness }, index) =>
          watches[index]!.delays.quantile(0.99, since) ??
          (rowsPerSecond && freshness.p99Ms === null ? freshness.lastMs : null),
      ),
    });
  }

  after(time: number): Point[] {
    return this.#points.filter(({ at }) => at > time);
  }
}
