import { createHash } from 'node:crypto';
import type { Database } from '../../mysql/database.js';
import type { Id, Row } from '../../mysql/rows.js';
import { applyBatch, finishRun } from '../../engine/apply.js';
import type { Applied, Candidate, Mode } from '../../engine/batch.js';
import { identityOf } from '../../engine/entries.js';
import { inBatches, LANES } from '../../engine/limits.js';
import type { Change, Problem } from '../../engine/pipeline.js';
import { withKafka } from '../../kafka/client.js';
import { candidateOf, isEvent } from '../../events/events.js';
import { Fetcher, type TopicRecord } from '../../kafka/fetcher.js';
import type { KafkaSettings } from '../../kafka/settings.js';
import { IdSet } from '../id-set.js';
import { Ledger, type TableCounts } from '../ledger.js';
import type { Plan } from './plan.js';
import { Spool } from './spool.js';

export interface ReplayOptions {
  db: Database;
  kafka: KafkaSettings;
  into?: string;
  dryRun?: boolean;
  /** The plan holds every row that the pipeline has had. */
  whole: boolean;
  signal: AbortSignal;
  onProgress?: (step: 'reading' | 'comparing versions' | 'settling', done: number, total: number) => void;
}

export interface Replayed {
  pipeline: string;
  events: number;
  tables: TableCounts[];
  /** Staging rows that cannot be stored. The stream has parked them, or they have since been corrected. */
  refused: number;
  /** Records that are no event, or have an unknown schema. */
  unreadable: { count: number; ofUnknownSchema: number; first?: Problem };
  examples: Change[];
  lacks: string[];
}

const EXAMPLES = 3;

/** A set of fixed size that may claim to hold what it does not. Here that only costs a second look. */
class BloomFilter {
  readonly #bits = new Uint8Array(2 ** 23);

  #bitOf(text: string): number {
    return createHash('md5').update(text).digest().readUInt32LE() % (8 * this.#bits.length);
  }

  add(text: string): void {
    const bit = this.#bitOf(text);
    this.#bits[bit >> 3]! |= 1 << (bit & 7);
  }

  has(text: string): boolean {
    const bit = this.#bitOf(text);
    return (this.#bits[bit >> 3]! & (1 << (bit & 7))) !== 0;
  }
}

/**
 * Replays one topic. Writing events one after another would take a row through all its old versions,
 * so the first pass only inserts what is missing. Where a row would change, a second pass collects
 * every event of its identity, and they are applied as one. A row is thus written once, or not at all.
 */
class Replay {
  readonly #ledger: Ledger;
  readonly #mode: Mode;
  readonly #contested = new BloomFilter();
  readonly #contestedPartitions = new Set<number>();
  readonly #refused = new IdSet();
  readonly #unreadable: Replayed['unreadable'] = { count: 0, ofUnknownSchema: 0 };

  constructor(
    private readonly plan: Plan,
    private readonly options: ReplayOptions,
  ) {
    const { into, dryRun, whole } = options;
    this.#ledger = new Ledger(plan.pipeline.sink.tables, EXAMPLES);
    const memory = whole ? new Map<string, Row>() : undefined;
    this.#mode = { path: 'replay', into, memory, writes: dryRun ? 'none' : 'all' };
  }

  async run(): Promise<Replayed> {
    const { pipeline, events, lacks } = this.plan;
    await this.#read(
      'reading',
      () => true,
      (records) => this.#insertMissing(records),
    );
    if (this.#contestedPartitions.size > 0) await this.#settleContested();
    if (this.#mode.memory)
      for (const change of await finishRun(this.options.db, pipeline, this.#mode)) this.#ledger.add(change);
    const { counts: tables, examples } = this.#ledger;
    return {
      pipeline: pipeline.name,
      events,
      tables,
      refused: this.#refused.size,
      unreadable: this.#unreadable,
      examples,
      lacks,
    };
  }

  /** Hands over the planned records of some partitions, in batches. Lanes overlap Node's work with MySQL's. */
  async #read(
    step: 'reading' | 'comparing versions',
    wanted: (partition: number) => boolean,
    take: (records: TopicRecord[]) => Promise<void>,
  ): Promise<void> {
    const { topic, from, to } = this.plan;
    const { kafka, signal, onProgress } = this.options;
    const starts = [...from].filter(([partition]) => wanted(partition));
    const total = starts.reduce((sum, [partition, start]) => sum + to.get(partition)! - start, 0);
    let [done, failed] = [0, false];
    const runLane = (lane: number): Promise<void> =>
      withKafka(kafka, async (client) => {
        const own = new Map(starts.filter((_, index) => index % LANES === lane));
        for await (const records of new Fetcher(client, topic).between(own, to)) {
          for (const batch of inBatches(records)) {
            if (failed) return;
            signal.throwIfAborted();
            await take(batch);
          }
          onProgress?.(step, (done += records.length), total);
        }
      }).catch((error: unknown) => {
        failed = true;
        throw error;
      });
    const lanes = Array.from({ length: LANES }, (_, lane) => runLane(lane));
    await Promise.allSettled(lanes);
    await Promise.all(lanes);
  }

  #candidate({ value, partition, offset }: TopicRecord): Candidate | Problem {
    return candidateOf(value, { topic: this.plan.topic, partition, offset }, this.plan.pipeline.table);
  }

  async #apply(candidates: Candidate[], mode: Mode): Promise<Applied> {
    const applied = await applyBatch(this.options.db, this.plan.pipeline, candidates, mode);
    for (const { id, item, state } of applied.entries)
      if (item?.rejection && state !== 'context') this.#refused.add(id);
    return applied;
  }

  async #insertMissing(records: TopicRecord[]): Promise<void> {
    const candidates: Candidate[] = [];
    for (const record of records) {
      const found = this.#candidate(record);
      if (isEvent(found)) candidates.push(found);
      else {
        this.#unreadable.first ??= found;
        this.#unreadable.count++;
        if (found.cause === 'unknown-schema') this.#unreadable.ofUnknownSchema++;
      }
    }
    const { dryRun } = this.options;
    const { entries, changes } = await this.#apply(candidates, {
      ...this.#mode,
      writes: dryRun ? 'none' : 'missing',
    });
    // A dry run meets a missing row again with each of its events, so it too is counted in the second pass.
    const isOpen = (outcome?: string): boolean =>
      outcome === 'changed' || (outcome === 'inserted' && dryRun === true);
    const versions = new Map<Id | undefined, number>();
    for (const { item } of entries) versions.set(item?.id, (versions.get(item?.id) ?? 0) + 1);
    for (const { item, candidate } of entries) {
      // Versions that shared a batch were applied in the topic's order, which is not always staging's.
      const reordered = item?.id !== undefined && versions.get(item.id)! > 1 && candidate!.op !== 'insert';
      if (!isOpen(item?.outcome) && !reordered) continue;
      this.#contested.add(identityOf(this.plan.pipeline, candidate!.copy!));
      this.#contestedPartitions.add(candidate!.origin!.partition);
    }
    for (const change of changes) if (!change.own || !isOpen(change.outcome)) this.#ledger.add(change);
  }

  async #settleContested(): Promise<void> {
    const { pipeline, topic } = this.plan;
    const { db, signal, onProgress } = this.options;
    const spool = await Spool.open(db.settings, topic, pipeline.table);
    try {
      let [total, done] = [0, 0];
      const collect = (records: TopicRecord[]): Promise<void> => {
        const contested = records.flatMap((record): [string, TopicRecord][] => {
          const found = this.#candidate(record);
          const identity = isEvent(found) ? identityOf(pipeline, found.copy!) : undefined;
          return identity !== undefined && this.#contested.has(identity) ? [[identity, record]] : [];
        });
        total += contested.length;
        return spool.add(contested);
      };
      await this.#read(
        'comparing versions',
        (partition) => this.#contestedPartitions.has(partition),
        collect,
      );
      for await (const candidates of spool.batches()) {
        signal.throwIfAborted();
        const { changes } = await this.#apply(candidates, { ...this.#mode, settle: true });
        for (const change of changes) this.#ledger.add(change);
        onProgress?.('settling', (done += candidates.length), total);
      }
    } finally {
      spool.close();
    }
  }
}

export function replay(plan: Plan, options: ReplayOptions): Promise<Replayed> {
  return new Replay(plan, options).run();
}
