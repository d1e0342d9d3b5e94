import type { Table } from '../mysql/catalog.js';
import type { Id, Row, Value } from '../mysql/rows.js';
import type { Transaction } from '../mysql/session.js';

/**
 * One staging table's way into clean tables. The stream, the reconciler and replay all run it through
 * `applyBatch`, so it knows nothing of Kafka or the binlog. The table needs an integer primary key, `id`.
 */
export interface Pipeline<T = unknown> {
  name: string;
  table: string;
  /** Holds the staging table and the clean tables. */
  database: string;
  /** The name of the table's event schema. Without one, every column travels in the event's map. */
  schema?: string;
  mark: Mark;
  /** The columns that make two staging rows the same row. Of such rows, the later wins. */
  identity: string[];
  /** Rows that agree in these columns keep their order. They must be part of the identity. */
  partitionBy: string[];
  /** Fills in identity columns that the crawler may leave empty. Pure, and never throws. */
  complete?: (row: Row) => Row;
  /** Pure. An error that it throws parks the row. */
  transform(row: Row, notes: Notes): T;
  sink: Sink<T>;
  reconcileIntervalMs: number;
}

export interface Mark {
  column: string;
  pending: number | null;
  /** `'id'` stores the id of the clean row. */
  done: number | 'id';
}

/** A cause is a short word to filter by, such as `clipped`. A message says what happened and what to do. */
export interface Notes {
  warn(field: string, cause: string, message: string): void;
  /** Parks the row. */
  reject(field: string, cause: string, message: string): never;
}

export interface Sink<T> {
  /** The clean tables that it writes, parents first. */
  tables: string[];
  /** Tables that it only reads. `replay --into` copies them. */
  reads?: string[];
  /**
   * Items come in the order in which they apply. A sink parks what does not fit before it writes anything,
   * uses a fixed number of statements, and changes nothing when it is given the same items again.
   */
  write(items: Item<T>[], target: Target): Promise<void>;
  /** Called once after a replay or a check has shown the sink every row. */
  finish?(target: Target): Promise<void>;
}

export interface Problem {
  field: string;
  cause: string;
  message: string;
}

export type Outcome = 'inserted' | 'changed' | 'unchanged';

/** One staging row on its way through a sink. */
export interface Item<T = unknown> {
  stagingId: Id;
  value: T;
  warnings: Problem[];
  /** Set by the sink to park the row. */
  rejection?: Problem;
  /** The clean row's id as staging remembers it. */
  link?: Id;
  /** Set by the sink: the id of the row's own clean row, and what became of it. */
  id?: Id;
  outcome?: Outcome;
}

/** What became of one clean row, or what would have. */
export interface Change {
  table: string;
  /** This is an item's own row, rather than a parent that items share. */
  own: boolean;
  /** Absent for a missing row when nothing is written. */
  id?: Id;
  key: Row;
  outcome: Outcome;
  differences: { column: string; stored: Value; expected: Value }[];
  /** The last staging row that had a say. */
  stagingId?: Id;
}

/** Where a sink writes, and how much. */
export interface Target {
  tx: Transaction;
  table(name: string): Promise<Table>;
  /** `missing` inserts, but leaves an item's own clean row as it is. `none` only compares. */
  writes: 'all' | 'missing' | 'none';
  /** The rows are new arrivals, so no other writer has stored them under a key of its own. */
  fresh: boolean;
  /** The clean tables are the live ones, beside staging. */
  inPlace: boolean;
  /** Present when the caller reports on clean rows. */
  changes?: Change[];
  /** Present, and kept across batches, in a run that ends with `finish`. */
  memory?: Map<string, Row>;
}

export function isPending({ mark }: { mark: Mark }, row: Row): boolean {
  const value = row[mark.column] ?? null;
  return value === null || mark.pending === null ? value === mark.pending : Number(value) === mark.pending;
}
