import type { Column, Table } from './catalog.js';
import { idOf, type Id, type Row } from './rows.js';
import type { Session } from './session.js';
import { ident } from './sql.js';

/** A larger staging row is parked unread. */
export const MAX_ROW_BYTES = 8 * 2 ** 20;
/** The most that one SELECT of staging rows brings into memory. */
export const MAX_BATCH_BYTES = 16 * 2 ** 20;

export interface StagingRow {
  id: Id;
  row: Row;
  /** Set if the row is past the size limit. Its large columns were not read, and are NULL. */
  oversizeBytes?: number;
}

/** The rows are too large to be read together. Fewer at a time will do. */
export class TooManyBytes extends Error {}

const isLarge = ({ type }: Column): boolean => /^(json|(medium|long)?(text|blob))$/.test(type);

/**
 * Reads at most `count` rows that `rest` selects (the SQL after the table's name), in bounded memory:
 * MySQL withholds the large columns of a row that takes more than its share of a batch.
 */
export async function selectStaging(
  session: Session,
  table: Table,
  rest: string,
  count: number,
): Promise<StagingRow[]> {
  const sizes = table.columns
    .filter(isLarge)
    .map(
      ({ name, type }) => `COALESCE(${type === 'json' ? 'JSON_STORAGE_SIZE' : 'LENGTH'}(${ident(name)}), 0)`,
    );
  const size = sizes.join(' + ');
  const share = Math.min(MAX_ROW_BYTES, Math.floor(MAX_BATCH_BYTES / count));
  const columns = table.columns.map((column) => {
    const value = table.read(column.name);
    return `${isLarge(column) ? `IF(${size} > ${share}, NULL, ${value})` : value} AS ${ident(column.name)}`;
  });
  if (size) columns.push(`${size} AS \`$bytes\``);
  const rows = table.shortenFloats(await session.rows(`SELECT ${columns.join()} FROM ${table.sql} ${rest}`));
  const idColumn = table.column('id').name;
  return rows.map((row) => {
    const bytes = Number(row.$bytes ?? 0);
    delete row.$bytes;
    if (bytes > share && bytes <= MAX_ROW_BYTES) throw new TooManyBytes();
    return { id: idOf(row[idColumn]), row, oversizeBytes: bytes > MAX_ROW_BYTES ? bytes : undefined };
  });
}
