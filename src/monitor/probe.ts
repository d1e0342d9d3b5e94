import { LandfallError, messageOf } from '../common/errors.js';

/** Gives one request its deadline. A server that is slow, but answers each, is not down. */
export type Within = <T>(answer: Promise<T>) => Promise<T>;

/** A request that outlasted its deadline. */
export class Silence extends LandfallError {}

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
  open(within: Within): Sampler<T>;
  isAnswer(error: unknown): boolean;
  deadlineMs: number;
}

/** New connections see new partitions, leaders and indexes. */
const RENEW_MS = 300_000;

/** Samples a server over long-lived connections. It never throws. */
export class Probe<T> {
  #sampler?: Sampler<T>;
  #openedAt = 0;
  #closed = false;

  constructor(private readonly options: ProbeOptions<T>) {}

  readonly #within: Within = (answer) =>
    new Promise((resolve, reject) => {
      const { server, deadlineMs } = this.options;
      const message = `${server} does not answer within ${deadlineMs / 1000} s. Check that it is running, and its load.`;
      // If it was this process that was busy, the answer is read before the immediate runs.
      const timer = setTimeout(() => setImmediate(reject, new Silence(message)), deadlineMs);
      void answer.then(resolve, reject).finally(() => clearTimeout(timer));
    });

  async read(): Promise<Reading<T>> {
    if (Date.now() - this.#openedAt > RENEW_MS) void this.#drop();
    const reused = this.#sampler !== undefined;
    if (!reused) this.#openedAt = Date.now();
    this.#sampler ??= this.options.open(this.#within);
    try {
      return { value: await this.#sampler.sample(), up: true, error: null };
    } catch (error) {
      void this.#drop();
      // An old connection that broke says nothing about the server.
      if (reused && !(error instanceof Silence) && !this.#closed) return this.read();
      return { up: this.options.isAnswer(error), error: messageOf(error) };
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
