import { connect, isIP, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { messageOf } from '../common/errors.js';
import { BrokerUnreachable, explain } from './errors.js';
import { Wire, type WireOptions } from './internals/wire.js';
import type { KafkaSettings } from './settings.js';

const CONNECT_TIMEOUT_MS = 5000;
export const REQUEST_TIMEOUT_MS = 15_000;

export interface RequestOptions<Response> extends WireOptions<Response> {
  /** How long the broker has been allowed to hold the request back. */
  waitMs?: number;
  /** For error messages. */
  topic?: string;
}

/** One connection to one broker. A broker that goes silent ends it, and it is never opened again. */
export class BrokerConnection {
  readonly #wire: Wire;
  readonly #opened: Promise<void>;
  readonly #waiting = new Set<(error: Error) => void>();
  #socket?: Socket;
  #failure?: Error;
  #deadline?: NodeJS.Timeout;
  /** Until then a quota holds the next request back, which is no silence. */
  #throttledUntil = 0;

  constructor(
    readonly address: string,
    private readonly settings: KafkaSettings,
  ) {
    const { tls, sasl } = settings;
    const colon = address.lastIndexOf(':');
    const [host, port] = [address.slice(0, colon).replace(/^\[|\]$/g, ''), Number(address.slice(colon + 1))];
    this.#wire = new Wire((onConnect) => {
      this.#socket = tls
        ? connectTls({ host, port, servername: isIP(host) ? undefined : host, ...tls }, onConnect)
        : connect({ host, port }, onConnect);
      const hungUp = (): void => this.close(new BrokerUnreachable(address, 'it closed the connection'));
      // A refused login's answer comes together with the end, and has to be read first.
      return this.#socket
        .on('error', (error) => this.close(new BrokerUnreachable(address, messageOf(error))))
        .on('end', () => setImmediate(hungUp))
        .setNoDelay(true)
        .setKeepAlive(true, 60_000);
    }, sasl);
    this.#expectAnswer(CONNECT_TIMEOUT_MS);
    this.#opened = this.#wire.open().then(
      () => this.#expectAnswer(undefined),
      (error: unknown) => this.close(explain(error, address)),
    );
  }

  get closed(): boolean {
    return this.#failure !== undefined;
  }

  #expectAnswer(withinMs: number | undefined): void {
    clearTimeout(this.#deadline);
    this.#deadline = undefined;
    if (withinMs === undefined || this.closed) return;
    const silence = (): void =>
      this.close(new BrokerUnreachable(this.address, `silent for ${withinMs / 1000} s`));
    this.#deadline = setTimeout(silence, withinMs + Math.max(0, this.#throttledUntil - Date.now()));
  }

  send<Response>(api: string, request: object, options: RequestOptions<Response>): Promise<Response> {
    const timeoutMs = REQUEST_TIMEOUT_MS + (options.waitMs ?? 0);
    return new Promise((resolve, reject) => {
      if (this.#failure) return reject(this.#failure);
      this.#waiting.add(reject);
      this.#opened
        .then(() => {
          if (!this.#deadline) this.#expectAnswer(timeoutMs);
          return this.#wire.send(api, request, options, (ms) => {
            this.#throttledUntil = Date.now() + ms;
            this.settings.onThrottle?.(ms);
          });
        })
        .finally(() => {
          this.#waiting.delete(reject);
          // A broker answers in order, so the next request's time starts now.
          this.#expectAnswer(this.#waiting.size > 0 ? timeoutMs : undefined);
        })
        .then(resolve, (error: unknown) => reject(explain(error, this.address, options.topic)));
    });
  }

  /** Fails the open requests at once. It never waits for the broker, which may be frozen. */
  close(cause: Error): void {
    if (this.#failure) return;
    this.#failure = cause;
    clearTimeout(this.#deadline);
    for (const reject of this.#waiting) reject(cause);
    // The error makes kafkajs drop its timers.
    this.#socket?.destroy(cause);
  }
}
