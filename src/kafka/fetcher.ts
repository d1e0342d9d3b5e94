import type { Cluster } from 'kafkajs';
import type { KafkaClient } from './client.js';
import { READ_AT_HEADER } from './record-batch.js';

export interface TopicRecord {
  partition: number;
  offset: number;
  /** When it was published, in milliseconds since 1970. */
  timestamp: number;
  value: Buffer | null;
  /** Of a snapshot event: when the row was read, in microseconds. */
  readAt?: number;
}

export interface Fetched {
  records: TopicRecord[];
  /** More was there than one fetch takes. */
  behind: boolean;
}

interface FetchResponse {
  responses: {
    partitions: {
      partition: number;
      highWatermark: string;
      messages: {
        offset: string;
        timestamp: string;
        value: Buffer | null;
        headers?: Record<string, Buffer | undefined>;
        isControlRecord?: boolean;
      }[];
    }[];
  }[];
}

const FETCH_BYTES = 2 ** 20;

/** Reads one topic from offsets of the caller's choice. It belongs to no group, and commits nothing. */
export class Fetcher {
  readonly #cluster: Cluster;
  #connected?: Promise<void>;
  #turn = 0;

  constructor(
    private readonly client: KafkaClient,
    readonly topic: string,
  ) {
    this.#cluster = client.cluster();
  }

  /** The partitions, grouped by the broker that leads them. */
  byLeader(partitions: number[]): Promise<Record<string, number[]>> {
    return this.client.call(async () => {
      await (this.#connected ??= this.#cluster
        .connect()
        .then(() => this.#cluster.addTargetTopic(this.topic)));
      return this.#cluster.findLeaderForPartitions(this.topic, partitions);
    });
  }

  /**
   * Fetches from each partition's position, and moves the positions past what it gives.
   * With nothing to give, it waits up to `waitMs`. A broker always gives at least one whole batch of records.
   */
  async fetch(positions: Map<number, number>, waitMs = 0, maxBytes = FETCH_BYTES): Promise<Fetched> {
    // Brokers fill a response in the order asked, so partitions take turns at the front.
    const order = [...positions.keys()];
    order.push(...order.splice(0, this.#turn++ % order.length));
    const leaders = Object.entries(await this.byLeader(order));
    const responses = await this.client.call(() =>
      Promise.all(
        leaders.map(async ([nodeId, led]) => {
          const partitions = led.map((partition) => ({
            partition,
            fetchOffset: `${positions.get(partition)}`,
            maxBytes,
          }));
          const request = {
            maxWaitTime: waitMs,
            minBytes: 1,
            maxBytes,
            isolationLevel: 0,
            topics: [{ topic: this.topic, partitions }],
          };
          return (await this.#cluster.findBroker({ nodeId })).fetch(request) as Promise<FetchResponse>;
        }),
      ),
    );
    const fetched: Fetched = { records: [], behind: false };
    for (const { partition, highWatermark, messages } of responses.flatMap(
      (one) => one.responses[0]?.partitions ?? [],
    )) {
      let next = positions.get(partition)!;
      for (const { timestamp, value, headers, isControlRecord, ...message } of messages) {
        const offset = Number(message.offset);
        if (offset < next) continue;
        next = offset + 1;
        const readAt = Number(headers?.[READ_AT_HEADER]?.toString()) || undefined;
        if (!isControlRecord)
          fetched.records.push({ partition, offset, timestamp: Number(timestamp), value, readAt });
      }
      positions.set(partition, next);
      fetched.behind ||= next < Number(highWatermark);
    }
    return fetched;
  }

  /** Everything from `from` up to, but not including, `to`. The next fetch runs while the caller works. */
  async *between(from: Map<number, number>, to: Map<number, number>): AsyncGenerator<TopicRecord[]> {
    const positions = new Map(from);
    const fetchMore = (): Promise<Fetched> | undefined => {
      for (const [partition, offset] of positions)
        if (offset >= to.get(partition)!) positions.delete(partition);
      const fetching = positions.size > 0 ? this.fetch(positions, 100) : undefined;
      fetching?.catch(() => undefined);
      return fetching;
    };
    for (let next = fetchMore(); next;) {
      const { records } = await next;
      next = fetchMore();
      yield records.filter(({ partition, offset }) => offset < to.get(partition)!);
    }
  }
}
