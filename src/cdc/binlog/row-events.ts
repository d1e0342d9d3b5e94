import type { RowData, RowsEvent, UpdateRowData } from '@vlasky/zongji';
import type { RawRow } from '../../mysql/raw-text.js';
import { shortestFloat, type Row } from '../../mysql/rows.js';
import type { ChangeEvent, Source } from '../../events/events.js';
import type { TableName } from '../../mysql/catalog.js';
import { allSet } from './internals/insert-reader.js';

export type Rows = RowsEvent & {
  rows: (RowData | UpdateRowData)[];
  columns_present_bitmap: Buffer;
  columns_present_bitmap2?: Buffer;
};

const MYSQL_FLOAT = 4;

/** zongji gives NULL for a column that the row image leaves out. */
export function hasEveryColumn(event: Rows): boolean {
  const { columns_present_bitmap: first, columns_present_bitmap2: second, numberOfColumns } = event;
  return allSet(first, numberOfColumns) && (!second || allSet(second, numberOfColumns));
}

/** The inserts or updates in one event of the binlog, with the values that SELECT would give. */
export function changesIn(
  event: Rows,
  at: Omit<Source, keyof TableName>,
  committedAt: number,
): ChangeEvent<RawRow>[] {
  const { parentSchema: database, tableName: table, columns = [] } = event.tableMap[event.tableId]!;
  const source = { database, table, ...at };
  const floats = columns.filter(({ type }) => type === MYSQL_FLOAT);
  const rowOf = (data: RowData): Row => {
    for (const { name } of floats) {
      if (data[name] !== null) data[name] = shortestFloat(data[name] as number);
    }
    return data as Row;
  };
  return event.rows.map((data) => {
    if (!event.columns_present_bitmap2)
      return { op: 'insert', source, committedAt, row: rowOf(data as RowData) };
    const { before, after } = data as UpdateRowData;
    return { op: 'update', source, committedAt, row: rowOf(after), before: rowOf(before) };
  });
}
