import { GtidSet, type AnyBinlogEvent } from '@vlasky/zongji';
import type { GtidEvent, PreviousGtidsEvent, QueryEvent, RotateEvent } from '@vlasky/zongji';
import type { RawRow } from '../../mysql/raw-text.js';
import type { ChangeEvent } from '../../events/events.js';
import type { StreamListener } from './stream.js';
import type { Position } from '../checkpoint.js';
import { changesIn, hasEveryColumn, type Rows } from './row-events.js';

export interface ChangeListener {
  wants(database: string, table: string): boolean;
  /** Comes before the commit is read, so that a large transaction is never held in memory. */
  change(event: ChangeEvent<RawRow>): void;
  /** DDL, without its leading comments. */
  statement(sql: string, database: string, commitMicros: number): void;
  /** Rows may have changed unseen. */
  unreadable(reason: string): void;
  /** The position has moved past a transaction. */
  committed(): void;
}

const IDLE_MS = 1500;
const AS_TEXT = 'a statement that was logged as text';

/** Follows the binlog's transactions, and keeps the position after the last whole one. */
export class Transactions implements StreamListener {
  /** The commit time of the last transaction read, or the time of a heartbeat, in milliseconds. */
  readAt: number;
  readonly #position: Position;
  #gtids: GtidSet | undefined;
  /** `standalone` is a GTID that has not been followed by BEGIN: its one statement ends it. */
  #state: 'between' | 'standalone' | 'open' | 'xa' = 'between';
  #gtid: string | null = null;
  #startedAt = 0;
  #lastCommitReadAt = Infinity;
  #next: Pick<Position, 'file' | 'position'> | undefined;

  constructor(
    start: Position,
    readAt: number,
    private readonly listener: ChangeListener,
  ) {
    this.#position = { ...start };
    this.#gtids = start.gtidSet === null ? undefined : GtidSet.parse(start.gtidSet);
    this.readAt = readAt;
  }

  get position(): Position {
    return { ...this.#position, gtidSet: this.#gtids?.toString() ?? null };
  }

  /** When a commit was last read, by this machine's clock. Infinity before the first. */
  get lastCommitReadAt(): number {
    return this.#lastCommitReadAt;
  }

  get between(): boolean {
    return this.#state === 'between';
  }

  wants(database: string, table: string): boolean {
    // XA rows are logged at PREPARE, and may be rolled back later.
    return this.#state !== 'xa' && this.listener.wants(database, table);
  }

  unreadable(reason: string): void {
    this.listener.unreadable(reason);
  }

  event(event: AnyBinlogEvent, commitMicros: number): void {
    switch (event.getTypeName()) {
      case 'Rotate': {
        const { binlogName: file, position } = event as RotateEvent;
        // Until the new file's first event is read, the old position is still a true one.
        this.#next = { file, position: Number(position) };
        return;
      }
      case 'Format':
        Object.assign(this.#position, this.#next, { fileStartedAt: event.timestamp });
        return;
      case 'Heartbeat':
        // The server also sends them while it skips to the starting point, and that is not being idle.
        if (this.between && Date.now() - this.#lastCommitReadAt > IDLE_MS) this.readAt = Date.now();
        return;
      case 'PreviousGtids': {
        // GTIDs that were turned on after the first start are taken up with the next file.
        const { gtidSet } = event as PreviousGtidsEvent;
        if (gtidSet) this.#gtids ??= GtidSet.parse(gtidSet);
        return;
      }
      case 'Gtid':
      case 'AnonymousGtid':
        this.#state = 'standalone';
        this.#gtid = event.getTypeName() === 'Gtid' ? (event as GtidEvent).gtid : null;
        if (this.#gtid === null) this.#gtids = undefined;
        this.#startedAt = event.nextPosition;
        return;
      case 'Query':
        return this.#query(event as QueryEvent, commitMicros);
      case 'WriteRows':
      case 'UpdateRows':
        return this.#rows(event as Rows, commitMicros);
      case 'PartialUpdateRows':
        return this.unreadable('a partial JSON update');
      case 'TransactionPayload':
        this.unreadable('a compressed transaction');
        return this.#commit(event, commitMicros);
      case 'XaPrepare':
        this.unreadable('an XA transaction');
        return this.#commit(event, commitMicros);
      case 'Xid':
        return this.#commit(event, commitMicros);
      case 'Unknown':
        // Such as LOAD DATA in statement format.
        if (this.#state === 'open') this.unreadable(AS_TEXT);
    }
  }

  #commit({ nextPosition }: AnyBinlogEvent, commitMicros: number): void {
    // An event holds only the low 32 bits of its position, and one transaction can take a file past them.
    const { position } = this.#position;
    this.#position.position = position + ((nextPosition - position) >>> 0);
    if (this.#gtid !== null) this.#gtids?.add(this.#gtid);
    this.#state = 'between';
    [this.readAt, this.#lastCommitReadAt] = [commitMicros / 1000, Date.now()];
    this.listener.committed();
  }

  #query(event: QueryEvent, commitMicros: number): void {
    const sql = event.query.replace(/^(\s|\/\*.*?\*\/|(--|#).*?\n)+/s, '');
    if (sql === 'BEGIN' || /^CREATE TABLE .* START TRANSACTION$/s.test(sql)) this.#state = 'open';
    else if (sql.startsWith('XA START')) this.#state = 'xa';
    else if (sql === 'COMMIT' || sql === 'ROLLBACK') this.#commit(event, commitMicros);
    else if (this.#state === 'standalone') {
      if (sql.startsWith('XA COMMIT')) this.unreadable('an XA transaction');
      else this.listener.statement(sql, event.schema, commitMicros);
      this.#commit(event, commitMicros);
    } else if (this.#state === 'open' && !/^(SAVEPOINT|CREATE TABLE)/.test(sql)) this.unreadable(AS_TEXT);
  }

  #rows(event: Rows, committedAt: number): void {
    if (!hasEveryColumn(event)) return this.unreadable('binlog_row_image was not FULL');
    const at = { file: this.#position.file, position: this.#startedAt, gtid: this.#gtid };
    for (const change of changesIn(event, at, committedAt)) this.listener.change(change);
  }
}
