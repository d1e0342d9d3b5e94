import type { Table } from '../mysql/catalog.js';
import { compareIds, idOf, type Id, type Row } from '../mysql/rows.js';
import type { Session } from '../mysql/session.js';
import { ident, idList, list } from '../mysql/sql.js';
import type { Entry } from './batch.js';
import { identityOf } from './entries.js';
import { MAX_BATCH_ROWS } from './limits.js';
import type { Pipeline } from './pipeline.js';
import { pendingCondition } from './staging.js';
import { anyCase } from '../mysql/any-case.js';
import { selectStaging, type StagingRow } from '../mysql/select-rows.js';

/** Conditions that find every duplicate by index, among some other rows. */
function searches({ identity, mark, complete }: Pipeline, entries: Entry[]): string[] {
  const rows = entries.map(({ row }) => (complete ? anyCase(complete(row)) : row));
  const byColumn = identity.map((name) => {
    const values = [...new Set(rows.map((row) => row[name] ?? null))];
    return `(${ident(name)} IN (${list(values)})${values.includes(null) && !complete ? ` OR ${ident(name)} IS NULL` : ''})`;
  });
  if (mark.done !== 'id') return [byColumn.join(' AND ')];
  // A duplicate whose identity columns are empty still points at the same clean row.
  return [
    byColumn.join(' AND '),
    `${ident(mark.column)} IN (${list(entries.map(({ item, row }) => item?.id ?? row[mark.column]))})`,
  ];
}

/** The identities of the entries' rows that are in staging, among some others. */
export async function stagedIdentities(
  session: Session,
  pipeline: Pipeline,
  table: Table,
  entries: Entry[],
): Promise<Set<string>> {
  const select = `SELECT ${pipeline.identity.map((name) => `${table.read(name)} AS ${ident(table.column(name).name)}`).join()} FROM ${table.sql}`;
  const [byIdentity, byMark] = searches(pipeline, entries);
  const rows = table.respellNumbers(await session.rows(`${select} WHERE ${byIdentity}`));
  const staged = new Set(rows.map((row) => identityOf(pipeline, anyCase(row))));
  const marks = byMark
    ? await session.rows<{ mark: Id }>(
        `SELECT ${ident(pipeline.mark.column)} AS mark FROM ${table.sql} WHERE ${byMark}`,
      )
    : [];
  const linked = new Set(marks.map(({ mark }) => mark));
  for (const { row, item } of entries) if (linked.has(item!.id!)) staged.add(identityOf(pipeline, row));
  return staged;
}

/** The done or the pending rows that share an identity with one of the entries, and come after it. */
export async function laterDuplicates(
  session: Session,
  pipeline: Pipeline,
  table: Table,
  entries: Entry[],
  state: 'done' | 'pending',
): Promise<StagingRow[]> {
  if (entries.length === 0) return [];
  const after = new Map<string, Id>();
  for (const { id, row, version } of entries) {
    // Ids may have been reused, so any row that is there may be later than one that is gone.
    const [identity, rank] = [identityOf(pipeline, row), version.staged ? id : 0];
    if (compareIds(rank, after.get(identity) ?? rank) <= 0) after.set(identity, rank);
  }
  const isLater = (row: Row): boolean => {
    const id = after.get(identityOf(pipeline, row));
    return id !== undefined && compareIds(idOf(row.id), id) > 0;
  };

  const lowest = [...after.values()].sort(compareIds)[0]!;
  const select = `SELECT id, ${pipeline.identity.map(ident).join()} FROM ${table.sql}
    WHERE id > ${idList([lowest])} AND (${pendingCondition(pipeline.mark)}) IS ${state === 'done' ? 'NOT' : ''} TRUE`;
  const near = await session.rows(
    searches(pipeline, entries)
      .map((search) => `${select} AND ${search}`)
      .join(' UNION '),
  );
  const isIncomplete = (row: Row): boolean =>
    pipeline.complete !== undefined && pipeline.identity.some((name) => !row[name]);
  const ids = near.filter((row) => isLater(row) || isIncomplete(row)).map((row) => idOf(row.id));
  if (ids.length === 0) return [];
  // The last ones are enough, since the later wins.
  const last = idList(ids.sort(compareIds).slice(-MAX_BATCH_ROWS));
  const rows = await selectStaging(session, table, `WHERE id IN (${last}) ORDER BY id`, 1);
  return rows.filter(({ row }) => isLater(anyCase(row)));
}
