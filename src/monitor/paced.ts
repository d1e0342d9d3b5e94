import { sleep } from '../common/lifecycle.js';
import type { Logger } from '../common/log.js';

/** Shares one sample among all who ask within a short time, so that a crowd costs the servers no more than one. */
export class Paced<T> {
  #latest?: Promise<T>;
  #takenAt = 0;

  constructor(private readonly look: () => Promise<T>) {}

  get(maxAgeMs: number): Promise<T> {
    if (this.#latest && Date.now() - this.#takenAt < maxAgeMs) return this.#latest;
    // Whoever asks during a sample shares it.
    this.#takenAt = Infinity;
    return (this.#latest = this.look().finally(() => (this.#takenAt = Date.now())));
  }

  /** Takes samples while nobody asks, until the signal. */
  async keepFresh(maxAgeMs: () => number, log: Logger, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      // A stop does not wait for a server that is frozen.
      this.get(maxAgeMs()).catch((err: unknown) => log.error({ err }, 'sampling failed'));
      await sleep(1000, signal);
    }
  }

  /** After a change: once this resolves, `get` gives no sample that began before it. */
  async expire(): Promise<void> {
    const outdated = this.#latest;
    await outdated?.catch(() => undefined);
    if (this.#latest === outdated) this.#takenAt = 0;
  }
}
