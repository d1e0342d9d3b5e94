import { GtidSet, type AnyBinlogEvent, type RowData, type RowsEvent } from '@vlasky/zongji';
import type { UpdateRowData, RotateEvent, QueryEvent, GtidEvent } from '@vlasky/zongji';
import { shortestFloat, type Row } from '../mysql/rows.js';
import type { ChangeEvent } from '../topics/events.js';
import type { StreamListener } from './binlog-stream.js';
import type { Position } from './checkpoint.js';

export interface ChangeListener {
  wants(database: string, table: string): boolean;
  /** Comes before the commit is read, so that a large transaction is never held in memory. */
  change(event: ChangeEvent): void;
  /** DDL, without its leading comments. */
  statement(sql: string, database: string): void;
  /** Rows may have changed unseen. */
  unreadable(reason: string): void;
  /** The position has moved past a transaction. */
  committed(): void;
}

type Rows = RowsEvent & {
  rows: (RowData | UpdateRowData)[];
  columns_present_bitmap: Buffer;
  columns_present_bitmap2?: Buffer;
};

const MYSQL_FLOAT = 4;

function isWhole(bitmap: Buffer | undefined, columns: number): boolean {
  for (let index = 0; bitmap && index < columns; index++) {
    if ((bitmap[index >> 3]! & (1 << (index & 7))) === 0) return false;
  }
  return true;
}

/** Follows the binlog's transactions, and keeps the position after the last whole one. */
export class Transactions implements StreamListener {
  /** The commit time of the last transaction read, or the time of a heartbeat, in milliseconds. */
  readAt: number;
  readonly #position: Position;
  readonly #gtids: GtidSet | undefined;
  /** `standalone` is a GTID that has not been followed by BEGIN: its one statement ends it. */
  #state: 'between' | 'standalone' | 'open' | 'xa' = 'between';
  #gtid: string | null = null;
  #startedAt = 0;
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
        if (this.between) this.readAt = Date.now();
        return;
      case 'Gtid':
      case 'AnonymousGtid':
        this.#state = 'standalone';
        this.#gtid = event.getTypeName() === 'Gtid' ? (event as GtidEvent).gtid : null;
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
    }
  }

  #commit({ nextPosition }: AnyBinlogEvent, commitMicros: number): void {
    // An event holds only the low 32 bits of its position, and one transaction can take a file past them.
    const { position } = this.#position;
    this.#position.position = position + ((nextPosition - position) >>> 0);
    if (this.#gtid !== null) this.#gtids?.add(this.#gtid);
    this.#state = 'between';
    this.readAt = commitMicros / 1000;
    this.listener.committed();
  }

  #query(event: QueryEvent, commitMicros: number): void {
    const sql = event.query.replace(/^(\s|\/\*.*?\*\/|(--|#).*?\n)+/s, '');
    if (sql === 'BEGIN' || /^CREATE TABLE .* START TRANSACTION$/s.test(sql)) this.#state = 'open';
    else if (sql.startsWith('XA START')) this.#state = 'xa';
    else if (sql === 'COMMIT' || sql === 'ROLLBACK') this.#commit(event, commitMicros);
    else if (this.#state === 'standalone') {
      if (sql.startsWith('XA COMMIT')) this.unreadable('an XA transaction');
      else this.listener.statement(sql, event.schema);
      this.#commit(event, commitMicros);
    } else if (this.#state === 'open' && !/^(SAVEPOINT|CREATE TABLE)/.test(sql)) {
      this.unreadable('a statement that was logged as text');
    }
  }

  #rows(event: Rows, committedAt: number): void {
    const { columns_present_bitmap: first, columns_present_bitmap2: second, numberOfColumns } = event;
    if (!isWhole(first, numberOfColumns) || !isWhole(second, numberOfColumns)) {
      return this.unreadable('binlog_row_image was not FULL');
    }
    const { parentSchema: database, tableName: table, columns = [] } = event.tableMap[event.tableId]!;
    const source = {
      database,
      table,
      file: this.#position.file,
      position: this.#startedAt,
      gtid: this.#gtid,
    };
    const rowOf = (data: RowData): Row => {
      for (const { name, type } of columns) {
        const value = data[name];
        if (value === null) continue;
        if (type === MYSQL_FLOAT) data[name] = shortestFloat(value as number);
        else if (typeof value === 'object' && !Buffer.isBuffer(value)) data[name] = JSON.stringify(value);
      }
      return data as Row;
    };
    for (const data of event.rows) {
      if (!second) this.listener.change({ op: 'insert', source, committedAt, row: rowOf(data as RowData) });
      else {
        const { before, after } = data as UpdateRowData;
        this.listener.change({ op: 'update', source, committedAt, row: rowOf(after), before: rowOf(before) });
      }
    }
  }
}
