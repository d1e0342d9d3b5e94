import type { Id } from '../mysql/rows.js';
import type { Pipeline } from '../engine/pipeline.js';
import { groupOf, topicOf, type KafkaSettings } from '../kafka/settings.js';
import { holds, PendingClock, type Backlog } from './backlog.js';
import { RecentDelays } from './freshness.js';
import type { GroupSample } from './kafka-sampler.js';
import type { TablesSample } from './mysql-sampler.js';
import type { PipelineStatus } from './status.js';
import { OffsetWatch, Trend } from './trends.js';
import { judge, type Evidence } from './verdict.js';

export const TREND_MS = 10_000;

/** What all pipelines have in common at one moment. */
export type Shared = Pick<Evidence, 'mysql' | 'kafka' | 'reader' | 'readerSlope'> & { at: number };

/** Turns one pipeline's samples into its status, and keeps the little history that this takes. */
export class PipelineWatch {
  readonly delays = new RecentDelays();
  readonly #lag = new Trend(TREND_MS);
  readonly #synced = new Trend(TREND_MS / 2);
  readonly #offsets = new OffsetWatch();
  readonly #pending = new PendingClock();
  #lastId?: Id | null;
  #grewAt?: number;
  /** The stream was seen to have finished with everything committed before this time. */
  #drained = 0;
  #missed = 0;

  constructor(
    readonly pipeline: Pipeline,
    private readonly kafka: KafkaSettings,
  ) {}

  update(shared: Shared, group?: GroupSample, tables?: TablesSample): PipelineStatus {
    const { at } = shared;
    const { name, database, table, sink, reconcileIntervalMs } = this.pipeline;
    const topic = topicOf(this.kafka, this.pipeline);
    const { backlog, tallies = [], sweep } = tables ?? {};
    const partitions = group?.partitions ?? [];
    const lag = group && partitions.reduce((sum, one) => sum + one.lag, 0);
    const stream = tallies.find(({ path }) => path === 'stream');
    const pendingSince = backlog && this.#pendingSince(backlog, group);

    const still = group && this.#offsets.add(at, group.members, partitions);
    if (!group || !tables) this.#offsets.interrupt();
    const judgement = judge({
      ...shared,
      unreadable: tables?.error
        ? { hop: 'staging', reason: tables.error }
        : group
          ? undefined
          : { hop: 'kafka', reason: `Kafka has no topic ${topic}. Run \`landfall migrate\`.` },
      members: group?.members ?? 0,
      partitions: partitions.map((one) => ({ ...one, still: still!.get(one.partition)! })),
      // What piled up with no processor there says nothing about whether processors keep up.
      lagSlope: this.#lag.add(at, group?.members && tables ? lag : undefined),
      lastBatchSeconds: stream?.ageSeconds ?? null,
      missed: this.#countMissed(shared, lag, backlog, pendingSince),
      lastSweepSeconds: sweep?.ageSeconds ?? null,
      sweepIntervalSeconds: reconcileIntervalMs / 1000,
    });

    const synced = tables && tallies.reduce((sum, one) => sum + one.synced, 0);
    const rate = this.#synced.add(at, synced);
    const lastWriteAt = tables && this.#lastWriteAt(at, tables, group);
    const totals = tallies.map(
      ({ path, synced, parked, warnings }) => [path, { synced, parked, warnings }] as const,
    );
    return {
      name,
      ...judgement,
      table: `${database}.${table}`,
      topic,
      group: groupOf(this.kafka, this.pipeline),
      cleanTables: sink.tables,
      members: group?.members ?? null,
      lag: lag ?? null,
      lagSeconds: group ? Math.max(0, ...partitions.map(({ lagSeconds }) => lagSeconds)) : null,
      partitions,
      pending: backlog?.pending ?? null,
      pendingCapped: backlog?.capped ?? false,
      oldestPendingSeconds: backlog ? Math.max(0, backlog.at - (pendingSince ?? backlog.at)) / 1000 : null,
      parked: backlog?.parked ?? null,
      lastWriteSeconds: lastWriteAt === undefined ? null : Math.max(0, at - lastWriteAt) / 1000,
      rows: tables ? Object.fromEntries(totals) : null,
      rowsPerSecond: rate === null ? null : Math.max(0, rate),
      freshness: {
        lastMs: typeof stream?.delayMs === 'number' ? Math.max(0, stream.delayMs) : null,
        p50Ms: this.delays.quantile(0.5, at - 60_000),
        p99Ms: this.delays.quantile(0.99, at - 60_000),
      },
      sweep: sweep ?? null,
      sweepIntervalSeconds: reconcileIntervalMs / 1000,
    };
  }

  /** A pending row whose event waits in Kafka tells its own age, even to a process that has just started. */
  #pendingSince(backlog: Backlog, group?: GroupSample): number | undefined {
    const seenAt = this.#pending.since(backlog);
    if (seenAt === undefined) return undefined;
    const events = (group?.waiting ?? []).filter(
      ({ rowId }) => rowId !== undefined && holds(backlog.ids!, rowId),
    );
    return Math.min(seenAt, ...events.map(({ committedAt, publishedAt }) => committedAt ?? publishedAt));
  }

  /** Rows that are pending although the reader and then the processors have gone past them. */
  #countMissed({ at, reader }: Shared, lag?: number, backlog?: Backlog, since?: number): number {
    if (!backlog || since === undefined) this.#missed = 0;
    // A count from before the drain proves nothing.
    else if (backlog.at >= at)
      this.#missed = since < this.#drained ? Math.max(1, backlog.pending - (lag ?? 0)) : 0;
    const { database, table } = this.pipeline;
    if (lag === 0 && reader?.up && !reader.snapshots.some((one) => one.table === `${database}.${table}`))
      this.#drained = at - reader.delaySeconds! * 1000;
    return this.#missed;
  }

  /** The latest trace of the crawler on any hop, so that a broken hop does not make it look silent. */
  #lastWriteAt(at: number, { backlog, tallies }: TablesSample, group?: GroupSample): number | undefined {
    if (backlog) {
      if (this.#lastId !== undefined && backlog.lastId !== null && backlog.lastId !== this.#lastId)
        this.#grewAt = backlog.at;
      this.#lastId = backlog.lastId;
    }
    const traces = [
      this.#grewAt,
      ...(group?.waiting ?? []).map(({ committedAt }) => committedAt),
      ...tallies
        .filter(({ path }) => path === 'stream' || path === 'reconciler')
        .map(({ ageSeconds, delayMs }) => at - ageSeconds * 1000 - (delayMs ?? 0)),
    ].filter((time) => time !== undefined);
    return traces.length > 0 ? Math.max(...traces) : undefined;
  }
}
