import type { RowData, RowsEvent, UpdateRowData } from '@vlasky/zongji';
import { shortestFloat, type Row } from '../mysql/rows.js';
import type { ChangeEvent, Source } from '../topics/events.js';
import type { TableName } from '../topics/settings.js';

export type Rows = RowsEvent & {
  rows: (RowData | UpdateRowData)[];
  columns_present_bitmap: Buffer;
  columns_present_bitmap2?: Buffer;
};

const MYSQL_FLOAT = 4;

/** zongji gives NULL for a column that the row image leaves out. */
export function hasEveryColumn(event: Rows): boolean {
  for (const bitmap of [event.columns_present_bitmap, event.columns_present_bitmap2]) {
    for (let index = 0; bitmap && index < event.numberOfColumns; index++) {
      if ((bitmap[index >> 3]! & (1 << (index & 7))) === 0) return false;
    }
  }
  return true;
}

/** The inserts or updates in one event of the binlog, with the values that SELECT would give. */
export function changesIn(
  event: Rows,
  at: Omit<Source, keyof TableName>,
  committedAt: number,
): ChangeEvent[] {
  const { parentSchema: database, tableName: table, columns = [] } = event.tableMap[event.tableId]!;
  const source = { database, table, ...at };
  const rowOf = (data: RowData): Row => {
    for (const { name, type } of columns) {
      if (type === MYSQL_FLOAT && data[name] !== null) data[name] = shortestFloat(data[name] as number);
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
