import { idOf, type Id } from '../mysql/rows.js';
import type { Pipeline } from '../engine/pipeline.js';
import { TopicAdmin } from '../kafka/admin.js';
import { KafkaClient } from '../kafka/client.js';
import { decodeEvent, isEvent } from '../events/events.js';
import { Fetcher } from '../kafka/fetcher.js';
import { groupOf, topicOf, type KafkaSettings } from '../kafka/settings.js';
import type { Sampler, Within } from './probe.js';
import type { PartitionStatus } from './status.js';
import { PASSING_SECONDS } from './verdict.js';

/** One record, as far as the monitor cares. Times are in milliseconds since 1970. */
export interface Peeked {
  publishedAt: number;
  /** Absent for a snapshot's event, and for a record that is no event. */
  committedAt?: number;
  rowId?: Id;
}

export interface GroupSample {
  members: number;
  partitions: PartitionStatus[];
  /** The oldest unprocessed event of each partition that has one, and the newest of those that wait long. */
  waiting: Peeked[];
}

/** By pipeline. One whose topic is missing is absent. */
export type KafkaSample = Map<string, GroupSample>;

/** Asks the brokers, so that it needs no processor to be alive. */
export class KafkaSampler implements Sampler<KafkaSample> {
  readonly #client: KafkaClient;
  readonly #admin: TopicAdmin;
  readonly #fetchers = new Map<string, Fetcher>();
  readonly #peeked = new Map<string, { offset: number; record: Peeked }>();
  #topics: string[] = [];

  constructor(
    private readonly settings: KafkaSettings,
    private readonly pipelines: Pipeline[],
    private readonly within: Within,
  ) {
    this.#client = new KafkaClient(settings);
    this.#admin = new TopicAdmin(this.#client);
  }

  async sample(): Promise<KafkaSample> {
    const exists = (pipeline: Pipeline): boolean => this.#topics.includes(topicOf(this.settings, pipeline));
    if (!this.pipelines.every(exists)) this.#topics = await this.within(this.#admin.list());
    const groups = this.pipelines
      .filter(exists)
      .map(async (pipeline) => [pipeline.name, await this.#group(pipeline)] as const);
    return new Map(await Promise.all(groups));
  }

  close(): void {
    this.#client.close();
  }

  async #group(pipeline: Pipeline): Promise<GroupSample> {
    const [topic, group] = [topicOf(this.settings, pipeline), groupOf(this.settings, pipeline)];
    const members = await this.within(this.#admin.memberCount(group));
    // In this order, an offset is past the end only if the topic has lost events.
    const offsets = await this.within(this.#admin.committed(group, topic));
    const ranges = await this.within(this.#admin.ranges(topic));
    const askedAt = Date.now();
    const waiting: Peeked[] = [];
    const partitions = ranges.map(async ({ partition, low, high }): Promise<PartitionStatus> => {
      const committed = offsets.get(partition) ?? null;
      // Where a processor would resume.
      const next = committed === null || committed < low || committed > high ? low : committed;
      const oldest = next < high ? await this.#peek('oldest', topic, partition, next) : undefined;
      const lagSeconds = oldest ? Math.max(0, askedAt - oldest.publishedAt) / 1000 : 0;
      const newest =
        lagSeconds > PASSING_SECONDS ? await this.#peek('newest', topic, partition, high - 1) : undefined;
      waiting.push(...[oldest, newest].filter((record) => record !== undefined));
      return { partition, low, high, committed, lag: high - next, lagSeconds };
    });
    return { members, partitions: await Promise.all(partitions), waiting };
  }

  async #peek(end: string, topic: string, partition: number, offset: number): Promise<Peeked | undefined> {
    const key = `${end} ${topic} ${partition}`;
    const known = this.#peeked.get(key);
    if (known?.offset === offset) return known.record;
    if (!this.#fetchers.has(topic)) this.#fetchers.set(topic, new Fetcher(this.#client, topic));
    // Asked for one byte, a broker gives the one batch that holds the offset.
    const fetching = this.#fetchers.get(topic)!.fetch(new Map([[partition, offset]]), 0, 1);
    const [first] = (await this.within(fetching)).records;
    if (!first) return undefined;
    const record: Peeked = { publishedAt: first.timestamp };
    const event = decodeEvent(first.value);
    if (isEvent(event)) {
      record.rowId = /^-?\d+$/.test(String(event.row.id)) ? idOf(event.row.id) : undefined;
      record.committedAt = event.committedAt === null ? undefined : event.committedAt / 1000;
    }
    this.#peeked.set(key, { offset, record });
    return record;
  }
}
