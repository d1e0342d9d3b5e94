import { connect, isIP, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import kafkajs, { type Cluster, type ISocketFactory, type SASLOptions } from 'kafkajs';
import { LandfallError, messageOf } from '../common/errors.js';
import { onAbort } from '../common/lifecycle.js';
import './internals/idle-timers.js';
import type { KafkaSettings } from './settings.js';

export const REQUEST_TIMEOUT_MS = 15_000;

/** Any failure of Kafka or of the way to it. */
export class KafkaError extends LandfallError {
  constructor(
    message: string,
    /** The protocol's name for the error, such as `OFFSET_OUT_OF_RANGE`. */
    readonly type?: string,
  ) {
    super(message);
  }
}

export function hasType(error: unknown, ...types: string[]): boolean {
  return error instanceof KafkaError && types.includes(error.type ?? '');
}

type Failure = Error & { type?: string; cause?: Failure; errors?: Failure[] };

function explain(error: unknown, { brokers }: KafkaSettings): LandfallError {
  if (error instanceof LandfallError) return error;
  let root = error as Failure;
  while (root.cause ?? root.errors?.[0]) root = (root.cause ?? root.errors?.[0])!;
  const cause = messageOf(root);
  if (root.name === 'KafkaJSSASLAuthenticationError') {
    return new KafkaError(`Kafka refused the login (${cause}). Check the LANDFALL_KAFKA_SASL_* settings.`);
  }
  if (root.type === 'UNKNOWN_TOPIC_OR_PARTITION') {
    return new KafkaError(
      'Kafka lacks a topic. Run `landfall migrate`, or check LANDFALL_PREFIX.',
      root.type,
    );
  }
  if (root.name === 'KafkaJSNotImplemented') {
    return new KafkaError(
      `A topic holds records that Landfall cannot unpack (${cause}). Set its compression.type to uncompressed, and delete those records.`,
    );
  }
  if (root.type) return new KafkaError(`Kafka: ${cause} (${root.type}).`, root.type);
  return new KafkaError(
    `Kafka at ${brokers.join(',')} does not answer (${cause}). Check that it is running, LANDFALL_KAFKA_BROKERS, and the TLS and SASL settings.`,
  );
}

/**
 * Connections to Kafka that end together. It hardly retries: after a failure, callers close it and make
 * another, because only they know where to resume.
 */
export class KafkaClient {
  readonly kafka: kafkajs.Kafka;
  readonly #sockets = new Set<Socket>();
  readonly #waiting = new Set<(error: Error) => void>();
  #closed = false;

  constructor(readonly settings: KafkaSettings) {
    const socketFactory: ISocketFactory = ({ host, port, ssl, onConnect }) => {
      if (this.#closed) throw new Error('the client is closed');
      const socket = ssl
        ? connectTls({ host, port, servername: isIP(host) ? undefined : host, ...ssl }, onConnect)
        : connect({ host, port }, onConnect);
      this.#sockets.add(socket);
      socket.once('close', () => this.#sockets.delete(socket));
      return socket.setNoDelay(true).setKeepAlive(true, 60_000);
    };
    this.kafka = new kafkajs.Kafka({
      clientId: 'landfall',
      brokers: settings.brokers,
      ssl: settings.tls,
      sasl: settings.sasl as SASLOptions | undefined,
      socketFactory,
      connectionTimeout: 5000,
      requestTimeout: REQUEST_TIMEOUT_MS,
      // Enough to try each broker once.
      retry: { retries: settings.brokers.length, initialRetryTime: 50, maxRetryTime: 200 },
      logLevel: kafkajs.logLevel.NOTHING,
    });
  }

  /** The protocol layer under kafkajs's consumer, which can neither assign partitions nor heartbeat meanwhile. */
  cluster(): Cluster {
    const symbol = Object.getOwnPropertySymbols(this.kafka).find(
      ({ description }) => description === 'private:Kafka:createCluster',
    )!;
    const create = (this.kafka as unknown as Record<symbol, (options: object) => Cluster>)[symbol]!;
    return create({ metadataMaxAge: 300_000, allowAutoTopicCreation: false });
  }

  /** Gives a request's failure its cause and fix, and fails it at once when the client is closed. */
  call<T>(request: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#closed) return reject(new KafkaError('The connection to Kafka was closed.'));
      this.#waiting.add(reject);
      request()
        .then(resolve, (error: unknown) => reject(explain(error, this.settings)))
        .finally(() => this.#waiting.delete(reject));
    });
  }

  /** Does the work, but closes the client if the signal fires and the work outlasts the grace. */
  async closeOnAbort<T>(signal: AbortSignal, work: () => Promise<T>, graceMs = 0): Promise<T> {
    let timer: NodeJS.Timeout | undefined;
    const forget = onAbort(signal, () => (timer = setTimeout(() => this.close(), graceMs)));
    try {
      return await work();
    } finally {
      forget();
      clearTimeout(timer);
    }
  }

  /** Never waits for a broker, which may be frozen. */
  close(): void {
    this.#closed = true;
    for (const reject of this.#waiting) reject(new KafkaError('The connection to Kafka was closed.'));
    // The error makes kafkajs drop the connection's timers.
    for (const socket of this.#sockets) socket.destroy(new Error('the client is closed'));
  }
}

/** Lends a client, and closes it afterwards. */
export async function withKafka<T>(
  settings: KafkaSettings,
  work: (client: KafkaClient) => Promise<T>,
): Promise<T> {
  const client = new KafkaClient(settings);
  try {
    return await work(client);
  } finally {
    client.close();
  }
}
