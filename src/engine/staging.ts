import { anyCase } from '../mysql/any-case.js';
import type { Table } from '../mysql/catalog.js';
import { withMinimalRowImage } from '../mysql/row-image.js';
import type { Id } from '../mysql/rows.js';
import { selectStaging, type StagingRow } from '../mysql/select-rows.js';
import type { Session, Transaction } from '../mysql/session.js';
import { ident, idsCondition, literal } from '../mysql/sql.js';
import { updateRows } from '../mysql/statements.js';
import type { Mark } from './pipeline.js';

export function pendingCondition({ column, pending }: Mark): string {
  return pending === null ? `${ident(column)} IS NULL` : `${ident(column)} = ${literal(pending)}`;
}

const LOCKS = { wait: 'FOR UPDATE', skip: 'FOR UPDATE SKIP LOCKED', none: '' };

/** A read that waits for locks also waits for a row that the binlog showed before its commit became visible. */
export async function readStaging(
  session: Session,
  table: Table,
  ids: Id[],
  lock: keyof typeof LOCKS,
): Promise<StagingRow[]> {
  const rest = `FORCE INDEX (PRIMARY) WHERE ${idsCondition('id', ids)} ORDER BY id ${LOCKS[lock]}`;
  const rows = await selectStaging(session, table, rest, ids.length);
  for (const { row } of rows) anyCase(row);
  return rows;
}

/** Those of the rows that are pending. It takes no lock, and waits for none. */
export async function stillPending(session: Session, table: Table, mark: Mark, ids: Id[]): Promise<Id[]> {
  if (ids.length === 0) return [];
  const rows = await session.rows<{ id: Id }>(
    `SELECT id FROM ${table.sql} FORCE INDEX (PRIMARY) WHERE ${idsCondition('id', ids)} AND ${pendingCondition(mark)}`,
  );
  return rows.map(({ id }) => id);
}

/** Fewer marks save less than the two statements that switch the row image cost. */
const MANY_MARKS = 50;

/** Marks rows as done. `link` is the id of each one's clean row. */
export async function markDone(
  tx: Transaction,
  table: Table,
  { column, done }: Mark,
  rows: { id: Id; link?: Id }[],
): Promise<void> {
  if (rows.length === 0) return;
  const write = (): Promise<unknown> => {
    if (done === 'id') {
      const links = rows.map(({ id, link }) => ({ id, [column]: link }));
      return updateRows(tx, table, [column], links);
    }
    const ids = rows.map(({ id }) => id);
    return tx.run(
      `UPDATE ${table.sql} FORCE INDEX (PRIMARY) SET ${ident(column)} = ${literal(done)} WHERE ${idsCondition('id', ids)}`,
    );
  };
  // A full image would put each row into the binlog twice more.
  await (rows.length < MANY_MARKS ? write() : withMinimalRowImage(tx, write));
}
