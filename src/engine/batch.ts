import type { Id, Row } from '../mysql/rows.js';
import type { Change, Item, Target } from './pipeline.js';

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
  origin?: Origin;
  /** When the source committed, in milliseconds since 1970. */
  committedAt?: number;
}

/** `repair` is `verify --repair`, and `retry` is `problems retry`. */
export type Path = 'stream' | 'reconciler' | 'retry' | 'replay' | 'repair' | 'verify';

export interface Mode {
  path: Path;
  /** By default `all`. With `none`, nothing is locked either. */
  writes?: Target['writes'];
  /** Write the copies to this database's clean tables, and leave staging and Landfall's tables alone. */
  into?: string;
  /** Fold in later rows of the same identity before writing, so that no passing change is made or reported. */
  settle?: boolean;
  memory?: Target['memory'];
}

/** One version of one staging row, and what became of it. */
export interface Entry {
  id: Id;
  row: Row;
  /** `gone`: only the event's copy is left. `context`: applied so that the right values win, and no more. */
  state: 'pending' | 'done' | 'gone' | 'context';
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

export interface Applied extends Counts {
  entries: Entry[];
  /** Only on the paths that report them: replay, repair and verify. */
  changes: Change[];
}

/** Replay, repair and verify also look at rows that are done. */
export function revisits({ path }: Mode): boolean {
  return path === 'replay' || path === 'repair' || path === 'verify';
}
