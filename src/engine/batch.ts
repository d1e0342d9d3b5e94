import type { Id, Row } from '../mysql/rows.js';
import type { Change, Item, Target } from './pipeline.js';
import type { Version } from './versions.js';

export type Operation = 'insert' | 'update' | 'snapshot';

export interface Origin {
  topic: string;
  partition: number;
  offset: number;
}

/** A staging row that a driver has come across. A sweep knows only its id; an event brings a copy. */
export interface Candidate {
  id: Id;
  copy?: Row;
  /** When staging held the copy, in microseconds by MySQL's clock. */
  seenAt?: number;
  op?: Operation;
  /** The row as it was before an update. */
  before?: Row;
  /** The copy lacks its large columns, which took this many bytes. */
  oversizeBytes?: number;
  /** The `max.message.bytes` that the row was too large for, if that is why. */
  topicLimit?: number;
  origin?: Origin;
  /** When the source committed, in milliseconds since 1970. */
  committedAt?: number;
}

/** What the batches of one replay or check have in common. */
export interface Run {
  /** Write the copies to this database's clean tables, and leave staging alone. */
  into?: string;
  memory?: Target['memory'];
  fillOnly?: Target['fillOnly'];
  /** The row of landfall_runs under which what is replaced is kept. */
  runId?: Id;
  /** Forgotten rows count too, so that `landfall forget` can learn which clean rows they lead to. */
  withForgotten?: boolean;
}

/** One version of one staging row, and what became of it. */
export interface Entry {
  id: Id;
  row: Row;
  /** `gone`: only the event's copy is left. `context`: applied so that the right values win, and no more. */
  state: 'pending' | 'done' | 'gone' | 'context';
  version: Version;
  oversizeBytes?: number;
  candidate?: Candidate;
  /** Absent if the row was passed over. */
  item?: Item;
  /** Why it was passed over, if that was not for being done. */
  setAside?: 'parked' | 'discarded';
}

export interface Counts {
  /** Rows that were pending, or gone, and are now in the clean tables. */
  synced: number;
  /** Rows that were newly parked. */
  parked: number;
  /** New warnings. */
  warnings: number;
}

export interface BatchCounts extends Counts {
  /** Rows that are done because the transform gave `null`. */
  skipped: number;
}

export interface Applied extends BatchCounts {
  entries: Entry[];
  /** Only on the paths that report them: replay, repair and verify. */
  changes: Change[];
  /** The pending rows that a sweep left, because another transaction has locked them. */
  locked: Id[];
}

export function nothingApplied(): Applied {
  return { synced: 0, parked: 0, skipped: 0, warnings: 0, entries: [], changes: [], locked: [] };
}
