import { messageOf } from '../../common/errors.js';
import type { RawRow } from '../../mysql/raw-text.js';
import { Cursor } from './cursor.js';
import { EVENT, type BinlogEvent } from './event.js';
import type { Layout } from './layout.js';

/** Why a part of the binlog was not read. */
export interface Flaw {
  reason: string;
  column?: string;
  /** It comes from a setting of the server or of a session, so many more like it may follow. */
  bySetting?: boolean;
}

export interface RowChange {
  op: 'insert' | 'update';
  row: RawRow;
  before?: RawRow;
  /** Set if the row lacks some columns. */
  flaw?: Flaw;
}

const LEFT_OUT = 'binlog_row_image was not FULL';
const PARTIAL = 'binlog_row_value_options was PARTIAL_JSON';

const isSet = (bits: Buffer, start: number, index: number): boolean =>
  (bits[start + (index >> 3)]! & (1 << (index & 7))) !== 0;

/** Reads the row images of one event. Each is a bitmap of its NULLs, and then its other values. */
class Images {
  flaw?: Flaw;

  constructor(
    private readonly cursor: Cursor,
    private readonly layout: Layout,
  ) {}

  /** The columns that an image holds. */
  presentColumns(): Layout['columns'] {
    const { cursor, layout } = this;
    const bits = cursor.skip((layout.columns.length + 7) >> 3);
    return layout.columns.filter((_, index) => isSet(cursor.buffer, bits, index));
  }

  /** The JSON columns for which the next image holds only what was changed in them. */
  partialColumns(): Layout['columns'] {
    const { cursor, layout } = this;
    if ((cursor.packed() & 1) === 0) return [];
    const json = layout.columns.filter(({ isJson }) => isJson);
    const bits = cursor.skip((json.length + 7) >> 3);
    return json.filter((_, index) => isSet(cursor.buffer, bits, index));
  }

  /** A column that cannot be read is left out of the row. */
  read(present: Layout['columns'], partial?: Layout['columns']): RawRow {
    const { cursor, layout } = this;
    const { buffer } = cursor;
    const nulls = cursor.skip((present.length + 7) >> 3);
    const row: RawRow = { ...layout.empty };
    for (let index = 0; index < present.length; index++) {
      if (isSet(buffer, nulls, index)) continue;
      const column = present[index]!;
      const start = cursor.skip(column.lengthBytes === 0 ? column.size : cursor.uint(column.lengthBytes));
      try {
        if (partial?.includes(column)) this.#leaveOut(row, column.name, PARTIAL, true);
        else row[column.name] = column.read(buffer, start, cursor.at);
      } catch (cause) {
        this.#leaveOut(row, column.name, messageOf(cause), false);
      }
    }
    if (present.length < layout.columns.length)
      for (const column of layout.columns)
        if (!present.includes(column)) this.#leaveOut(row, column.name, LEFT_OUT, true);
    return row;
  }

  #leaveOut(row: RawRow, column: string, reason: string, bySetting: boolean): void {
    delete row[column];
    this.flaw ??= { column, reason, bySetting };
  }
}

export function isInsert({ type }: BinlogEvent): boolean {
  return type === EVENT.WRITE_ROWS || type === EVENT.WRITE_ROWS_V1;
}

/** The inserts or updates in one event, with the values that SELECT would give. */
export function changesIn(event: BinlogEvent, layout: Layout): RowChange[] {
  const { type, body } = event;
  const cursor = new Cursor(body, 8);
  // The length of the extra data counts its own two bytes.
  if (type >= EVENT.WRITE_ROWS) cursor.skip(cursor.uint(2) - 2);
  if (cursor.packed() !== layout.columns.length) throw new Error('the rows do not match their table');
  const images = new Images(cursor, layout);
  const first = images.presentColumns();
  const second = isInsert(event) ? undefined : images.presentColumns();
  if (first.length === 0) throw new Error('the rows have no columns');
  return cursor.all((): RowChange => {
    images.flaw = undefined;
    const row = images.read(first);
    if (!second) return { op: 'insert', row, flaw: images.flaw };
    const after = images.read(
      second,
      type === EVENT.PARTIAL_UPDATE_ROWS ? images.partialColumns() : undefined,
    );
    return { op: 'update', row: after, before: row, flaw: images.flaw };
  });
}
