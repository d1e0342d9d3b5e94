import type { Column, Table } from '../mysql/catalog.js';
import { idOf, type Id, type Row } from '../mysql/rows.js';
import type { Session } from '../mysql/session.js';
import { ident, idsCondition, literal } from '../mysql/sql.js';
import { updateRows } from '../mysql/statements.js';
import { MAX_BATCH_BYTES, MAX_ROW_BYTES } from './limits.js';
import type { Mark } from './pipeline.js';

export interface StagingRow {
  id: Id;
  row: Row;
  /** Set if the row is past the size limit. Its large columns were not read, and are NULL. */
  oversizeBytes?: number;
}

/** The rows are too large to be read together. Fewer at a time will do. */
export class TooManyBytes extends Error {}

const isLarge = ({ type }: Column): boolean => /^(json|(medium|long)?(text|blob))$/.test(type);

export function pendingCondition({ column, pending }: Mark): string {
  return pending === null ? `${ident(column)} IS NULL` : `${ident(column)} = ${literal(pending)}`;
}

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

/** A locking read also waits for a row that the binlog showed before its commit became visible. */
export function readStaging(session: Session, table: Table, ids: Id[], lock: boolean): Promise<StagingRow[]> {
  const rest = `FORCE INDEX (PRIMARY) WHERE ${idsCondition('id', ids)} ORDER BY id ${lock ? 'FOR UPDATE' : ''}`;
  return selectStaging(session, table, rest, ids.length);
}

/** Marks rows as done. `link` is the id of each one's clean row. */
export async function markDone(
  session: Session,
  table: Table,
  { column, done }: Mark,
  rows: { id: Id; link?: Id }[],
): Promise<void> {
  if (rows.length === 0) return;
  if (done === 'id') {
    return updateRows(
      session,
      table,
      [column],
      rows.map(({ id, link }) => ({ id, [column]: link })),
    );
  }
  await session.run(
    `UPDATE ${table.sql} FORCE INDEX (PRIMARY) SET ${ident(column)} = ${literal(done)}
     WHERE ${idsCondition(
       'id',
       rows.map(({ id }) => id),
     )}`,
  );
}
