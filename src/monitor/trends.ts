import type { PartitionStatus } from './status.js';

/** A number's recent course. */
export class Trend {
  #points: { at: number; value: number }[] = [];

  constructor(private readonly windowMs: number) {}

  /** Adds a point, and gives the change a second across the window. Null while that spans under half a second. */
  add(at: number, value: number | undefined): number | null {
    if (value === undefined) {
      this.#points = [];
      return null;
    }
    this.#points.push({ at, value });
    while (this.#points[1] && at - this.#points[1].at >= this.windowMs) this.#points.shift();
    const first = this.#points[0]!;
    return at - first.at < 500 ? null : ((value - first.value) * 1000) / (at - first.at);
  }
}

export interface Stillness {
  /** For how long the partition's offset was seen not to move. */
  seconds: number;
  /** It was seen to move, or to get a processor, before that. Otherwise it may have stood for much longer. */
  exact: boolean;
}

/** Tells for how long each partition's committed offset has stood still while the group had members. */
export class OffsetWatch {
  readonly #seen = new Map<number, { committed: number | null; since: number; exact: boolean }>();
  #attended = true;

  add(at: number, members: number, partitions: PartitionStatus[]): Map<number, Stillness> {
    const stillness = new Map<number, Stillness>();
    for (const { partition, committed } of partitions) {
      let seen = this.#seen.get(partition);
      if (!seen || seen.committed !== committed || !this.#attended) {
        seen = { committed, since: at, exact: seen !== undefined };
        this.#seen.set(partition, seen);
      }
      stillness.set(partition, { seconds: (at - seen.since) / 1000, exact: seen.exact });
    }
    this.#attended = members > 0;
    return stillness;
  }

  /** After an outage, processors need time to come back. */
  interrupt(): void {
    this.#attended = false;
  }
}
