import { LandfallError, messageOf } from '../common/errors.js';

/** Connections to one server, and what is asked through them. */
export interface Sampler<T> {
  sample(): Promise<T>;
  close(): void | Promise<void>;
}

export interface Reading<T> {
  value?: T;
  /** Whether the server answered, if only to refuse. */
  up: boolean;
  error: string | null;
}

export interface ProbeOptions<T> {
  /** Such as `MySQL at db:3306`. */
  server: string;
  open(): Sampler<T>;
  isAnswer(error: unknown): boolean;
  deadlineMs: number;
}

/** New connections see new partitions, leaders and indexes. */
const RENEW_MS = 60_000;

/** Samples a server over long-lived connections. It never throws, and never waits past its deadline. */
export class Probe<T> {
  #sampler?: Sampler<T>;
  #openedAt = 0;
  #closed = false;

  constructor(private readonly options: ProbeOptions<T>) {}

  async read(): Promise<Reading<T>> {
    const { server, deadlineMs } = this.options;
    const silence = new LandfallError(
      `${server} does not answer within ${deadlineMs / 1000} s. Check that it is running, and its load.`,
    );
    let timer: NodeJS.Timeout | undefined;
    const deadline = new Promise<never>((_, reject) => (timer = setTimeout(reject, deadlineMs, silence)));
    if (Date.now() - this.#openedAt > RENEW_MS) void this.#drop();
    try {
      for (;;) {
        const reused = this.#sampler !== undefined;
        if (!reused) this.#openedAt = Date.now();
        this.#sampler ??= this.options.open();
        try {
          return { value: await Promise.race([this.#sampler.sample(), deadline]), up: true, error: null };
        } catch (error) {
          void this.#drop();
          // An old connection that broke says nothing about the server.
          if (reused && error !== silence && !this.#closed) continue;
          return { up: this.options.isAnswer(error), error: messageOf(error) };
        }
      }
    } finally {
      clearTimeout(timer);
    }
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.#drop();
  }

  async #drop(): Promise<void> {
    const sampler = this.#sampler;
    this.#sampler = undefined;
    await sampler?.close();
  }
}
