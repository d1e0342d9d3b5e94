import kafkajs, { type Admin } from 'kafkajs';
import pRetry from 'p-retry';
import { hasType, type KafkaClient } from './client.js';

/** Room for the largest row, with its JSON spelt out. */
const MAX_MESSAGE_BYTES = 16 * 2 ** 20;

export const TOPIC_CONFIG = {
  'cleanup.policy': 'delete',
  'retention.ms': '-1',
  'retention.bytes': '-1',
  // kafkajs reads no lz4, snappy or zstd, which a broker's default or another producer could bring in.
  'compression.type': 'uncompressed',
  'max.message.bytes': String(MAX_MESSAGE_BYTES),
};

/** A partition holds the offsets from `low` up to, but not including, `high`. */
export interface PartitionRange {
  partition: number;
  low: number;
  high: number;
}

/** Creates topics, and asks the brokers about them and about groups. */
export class TopicAdmin {
  readonly #admin: Admin;
  #connected?: Promise<void>;

  constructor(private readonly client: KafkaClient) {
    this.#admin = client.kafka.admin({ retry: { retries: 1, initialRetryTime: 50 } });
  }

  #ask<T>(request: (admin: Admin) => Promise<T>): Promise<T> {
    return this.client.call(async () => {
      await (this.#connected ??= this.#admin.connect());
      return request(this.#admin);
    });
  }

  list(): Promise<string[]> {
    return this.#ask((admin) => admin.listTopics());
  }

  /** Creates the topics that are missing, and gives their names once they can be written to. */
  async create(topics: string[]): Promise<string[]> {
    const existing = await this.list();
    const missing = [...new Set(topics)].filter((topic) => !existing.includes(topic));
    if (missing.length === 0) return [];
    const configEntries = Object.entries(TOPIC_CONFIG).map(([name, value]) => ({ name, value }));
    await this.#ask(async (admin) => {
      const { brokers } = await admin.describeCluster();
      const shape = {
        numPartitions: this.client.settings.partitions,
        replicationFactor: Math.min(3, brokers.length),
      };
      // kafkajs's own wait for leaders fails on KRaft.
      await admin.createTopics({
        waitForLeaders: false,
        topics: missing.map((topic) => ({ topic, configEntries, ...shape })),
      });
    });
    for (const topic of missing) {
      await pRetry(() => this.ranges(topic), {
        retries: 100,
        minTimeout: 100,
        factor: 1,
        shouldRetry: ({ error }) =>
          hasType(error, 'UNKNOWN_TOPIC_OR_PARTITION', 'LEADER_NOT_AVAILABLE', 'NOT_LEADER_FOR_PARTITION'),
      });
    }
    return missing;
  }

  async ranges(topic: string): Promise<PartitionRange[]> {
    const offsets = await this.#ask((admin) => admin.fetchTopicOffsets(topic));
    return offsets
      .map(({ partition, low, high }) => ({ partition, low: Number(low), high: Number(high) }))
      .sort((a, b) => a.partition - b.partition);
  }

  /** The number of records that the topic has ever been given, those that retention removed included. */
  async length(topic: string): Promise<number> {
    return (await this.ranges(topic)).reduce((sum, { high }) => sum + high, 0);
  }

  /** By partition, the first offset published at or after the time, or the end. */
  async offsetsAt(topic: string, time: Date): Promise<Map<number, number>> {
    const offsets = await this.#ask((admin) => admin.fetchTopicOffsetsByTimestamp(topic, time.getTime()));
    return new Map(offsets.map(({ partition, offset }) => [partition, Number(offset)]));
  }

  /** By partition, the next offset that the group will read. Partitions that it never committed are absent. */
  async committed(group: string, topic: string): Promise<Map<number, number>> {
    const [offsets] = await this.#ask((admin) => admin.fetchOffsets({ groupId: group, topics: [topic] }));
    const known = (offsets?.partitions ?? []).filter(({ offset }) => Number(offset) >= 0);
    return new Map(known.map(({ partition, offset }) => [partition, Number(offset)]));
  }

  async memberCount(group: string): Promise<number> {
    const { groups } = await this.#ask((admin) => admin.describeGroups([group]));
    return groups[0]?.members.length ?? 0;
  }

  /** The topic's values for the settings in TOPIC_CONFIG. */
  async config(topic: string): Promise<Record<keyof typeof TOPIC_CONFIG, string>> {
    const resource = {
      type: kafkajs.ConfigResourceTypes.TOPIC,
      name: topic,
      configNames: Object.keys(TOPIC_CONFIG),
    };
    const { resources } = await this.#ask((admin) =>
      admin.describeConfigs({ includeSynonyms: false, resources: [resource] }),
    );
    const entries = resources[0]!.configEntries.map(({ configName, configValue }) => [
      configName,
      configValue,
    ]);
    return Object.fromEntries(entries) as typeof TOPIC_CONFIG;
  }
}
