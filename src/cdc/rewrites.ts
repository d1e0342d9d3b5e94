// A transaction has one commit time, however often it writes a row. So that its versions of that row still have an
// order, each is dated a microsecond after the one before it.
import type { WatchedTable } from './watched.js';

/** The next transaction cannot lock the row and commit this quickly, so its version stays the later one. */
const MAX_MICROS = 16;
/** It bounds the memory that a huge transaction takes. */
const MAX_ROWS = 100_000;

/** Counts one transaction's writes by row. Past the limits, writes share a time, and their order in the topic decides. */
export class Rewrites {
  readonly #tables = new Map<WatchedTable, Map<unknown, number>>();

  /** Gives the time of this write, unless that is the commit time. */
  date(table: WatchedTable, id: unknown, committedAt: number): number | undefined {
    let writes = this.#tables.get(table);
    if (!writes) this.#tables.set(table, (writes = new Map<unknown, number>()));
    const earlier = writes.get(id) ?? 0;
    if (earlier > 0 || writes.size < MAX_ROWS) writes.set(id, earlier + 1);
    return earlier > 0 ? committedAt + Math.min(earlier, MAX_MICROS) : undefined;
  }

  clear(): void {
    this.#tables.clear();
  }
}
