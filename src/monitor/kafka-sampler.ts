import { messageOf } from '../common/errors.js';
import type { Pipeline } from '../engine/pipeline.js';
import { TopicAdmin, type PartitionRange } from '../kafka/admin.js';
import { KafkaClient } from '../kafka/client.js';
import { groupOf, topicOf, type KafkaSettings } from '../kafka/settings.js';
import { PASSING_SECONDS } from './evidence.js';
import { Peeker, type Peeked } from './peeker.js';
import { Silence, type Sampler, type Within } from './probe.js';
import type { PartitionStatus } from './status.js';

export interface GroupSample {
  members: number;
  partitions: PartitionStatus[];
  /** The oldest unprocessed event of each partition that has one, and the newest of those that wait long. */
  waiting: Peeked[];
  /** Why some partition's oldest event could not be fetched. */
  unmeasured?: string;
  /** Set while a broker throttles the monitor, which shares the service's quota. */
  throttle?: string;
}

export interface KafkaSample {
  /** By pipeline. One whose topic is missing is in neither map. */
  groups: Map<string, GroupSample>;
  /** By pipeline, why its topic or group could not be read. */
  errors: Map<string, string>;
}

/** Asks the brokers, so that it needs no processor to be alive. */
export class KafkaSampler implements Sampler<KafkaSample> {
  readonly #client: KafkaClient;
  readonly #admin: TopicAdmin;
  readonly #peeker: Peeker;
  #topics: string[] = [];
  #used = false;

  constructor(
    private readonly settings: KafkaSettings,
    private readonly pipelines: Pipeline[],
    private readonly within: Within,
  ) {
    this.#client = new KafkaClient(settings);
    this.#admin = new TopicAdmin(this.#client);
    this.#peeker = new Peeker(settings, within);
  }

  async sample(): Promise<KafkaSample> {
    const exists = (pipeline: Pipeline): boolean => this.#topics.includes(topicOf(this.settings, pipeline));
    if (!this.pipelines.every(exists)) this.#topics = await this.within(this.#admin.list());
    const sample: KafkaSample = { groups: new Map(), errors: new Map() };
    const add = async (pipeline: Pipeline): Promise<void> => {
      try {
        sample.groups.set(pipeline.name, await this.#group(pipeline));
      } catch (error) {
        // The connection or the known leaders may be out of date, and the probe then tries anew.
        if (this.#used && !(error instanceof Silence)) throw error;
        const cause = error instanceof Silence ? 'A broker that it needs does not answer.' : messageOf(error);
        sample.errors.set(
          pipeline.name,
          `The lag of ${topicOf(this.settings, pipeline)} cannot be read. ${cause}`,
        );
      }
    };
    await Promise.all(this.pipelines.filter(exists).map(add));
    // One topic can be out of reach while Kafka is up. This fails if it is not.
    if (sample.groups.size === 0 && sample.errors.size > 0) await this.within(this.#admin.list());
    this.#used = true;
    return sample;
  }

  close(): void {
    this.#client.close();
    this.#peeker.close();
  }

  async #group(pipeline: Pipeline): Promise<GroupSample> {
    const [topic, group] = [topicOf(this.settings, pipeline), groupOf(this.settings, pipeline)];
    const members = await this.within(this.#admin.memberCount(group));
    // In this order, an offset is past the end only if the topic has lost events.
    const offsets = await this.within(this.#admin.committed(group, topic));
    const ranges = await this.within(this.#admin.ranges(topic));
    const askedAt = Date.now();
    const sample: GroupSample = { members, partitions: [], waiting: [] };
    const measure = async ({ partition, low, high }: PartitionRange): Promise<PartitionStatus> => {
      const committed = offsets.get(partition) ?? null;
      // Where a processor would resume.
      const next = committed === null || committed < low || committed > high ? low : committed;
      const status: PartitionStatus = { partition, low, high, committed, lag: high - next, lagSeconds: null };
      try {
        const oldest = await this.#peeker.peek('oldest', topic, partition, next, high);
        status.lagSeconds = oldest ? Math.max(0, askedAt - oldest.publishedAt) / 1000 : 0;
        if (oldest) sample.waiting.push(oldest);
        if (status.lagSeconds <= PASSING_SECONDS) return status;
        const newest = await this.#peeker.peek('newest', topic, partition, high - 1, high);
        if (newest) sample.waiting.push(newest);
      } catch (error) {
        sample.unmeasured ??= messageOf(error);
      }
      return status;
    };
    sample.partitions = await Promise.all(ranges.map(measure));
    sample.throttle = this.#peeker.throttle;
    return sample;
  }
}
