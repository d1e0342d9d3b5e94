// What `landfall status --json` and /api/status give. Null means that it could not be measured.
import type { Counts } from '../engine/batch.js';
import type { StageReport } from '../apify/report.js';

export const VERDICTS = [
  'ok',
  'falling-behind',
  'stalled',
  'stopped',
  'unswept',
  'reader-down',
  'kafka-down',
  'mysql-down',
  'unknown',
] as const;
export type Verdict = (typeof VERDICTS)[number];

/** The steps of a row's way, in order. */
export type Hop = 'staging' | 'reader' | 'kafka' | 'processors';

export interface Judgement {
  verdict: Verdict;
  reason: string;
  /** The step at fault. */
  hop: Hop | null;
  /** The entry of the failures page. */
  help: string | null;
  /** Set while a backlog is draining. */
  catchUpSeconds: number | null;
}

export interface ServerStatus {
  address: string;
  /** False only if it does not answer. One that answers with a refusal is up, and has an error. */
  up: boolean;
  error: string | null;
}

export interface ReaderStatus {
  up: boolean;
  /** Null if no reader has ever run. */
  heartbeatSeconds: number | null;
  /** The age of the last transaction that Kafka has. Heartbeats keep it low on an idle source. */
  delaySeconds: number | null;
  position: string | null;
  outboxBatches: number;
  snapshots: { table: string; reason: string; published: number }[];
}

export interface PartitionStatus {
  partition: number;
  low: number;
  high: number;
  /** Null if the group has never committed. */
  committed: number | null;
  lag: number;
  /** How long ago the oldest unprocessed event was published. */
  lagSeconds: number;
}

export interface SweepStatus {
  synced: number;
  parked: number;
  durationMs: number;
  ageSeconds: number;
}

export interface FreshnessStatus {
  /** Of the last batch, in any process. */
  lastMs: number | null;
  /** Of the rows that this process synced in the last minute. */
  p50Ms: number | null;
  p99Ms: number | null;
}

export interface PipelineStatus extends Judgement {
  name: string;
  table: string;
  topic: string;
  group: string;
  cleanTables: string[];
  members: number | null;
  lag: number | null;
  lagSeconds: number | null;
  partitions: PartitionStatus[];
  /** Without the rows that are parked or discarded. */
  pending: number | null;
  /** There are more than were counted. */
  pendingCapped: boolean;
  /** A lower bound: staging does not record when a row arrived. */
  oldestPendingSeconds: number | null;
  parked: number | null;
  lastWriteSeconds: number | null;
  /** Totals by path. */
  rows: Record<string, Counts> | null;
  rowsPerSecond: number | null;
  freshness: FreshnessStatus;
  sweep: SweepStatus | null;
  sweepIntervalSeconds: number;
}

export interface ProblemStatus {
  pipeline: string;
  kind: 'parked' | 'warning';
  rowId: string | null;
  field: string;
  cause: string;
  message: string;
  ageSeconds: number;
}

export interface StageStatus extends StageReport {
  /** The newest run has ended, and not in success. */
  failing: boolean;
}

/** The latest binlog gap, or a pipeline's latest loss of events. */
export interface Incident {
  pipeline: string;
  cause: string;
  ageSeconds: number;
}

/** Worth a look, though the tables may be fresh. */
export interface Notice {
  subject: string;
  message: string;
  help: string;
}

export interface Status {
  at: string;
  /** Every pipeline's verdict is `ok`. */
  healthy: boolean;
  summary: string;
  mysql: ServerStatus;
  kafka: ServerStatus;
  reader: ReaderStatus | null;
  pipelines: PipelineStatus[];
  stages: StageStatus[];
  notices: Notice[];
  incidents: Incident[];
  problems: ProblemStatus[];
}
