import type { Target } from '../engine/pipeline.js';
import { addToId, mysqlTime, type Id, type Row } from '../mysql/rows.js';
import { idList } from '../mysql/sql.js';
import { insertRows, type Cells } from '../mysql/statements.js';
import type { Stored } from './find.js';
import type { Landing, Upsert } from './spec.js';

/** Gives a row that comes back the id that staging remembers, where that is free. */
async function chooseIds(target: Target, spec: Upsert, landings: Landing[], rows: Cells[]): Promise<void> {
  const links = landings.map(
    ({ writes }) => writes.findLast(({ item }) => item.link !== undefined)?.item.link,
  );
  const wanted = links.filter((link) => link !== undefined);
  const taken = new Set<Id>();
  if (wanted.length > 0) {
    const stored = await target.tx.rows<Stored>(
      `SELECT id FROM ${spec.table.sql} WHERE id IN (${idList(wanted)})`,
    );
    for (const { id } of stored) taken.add(id);
  }
  let reserved = await spec.reservedUpTo?.();
  rows.forEach((cells, index) => {
    const link = links[index];
    if (link !== undefined && Number(link) > 0 && !taken.has(link)) taken.add((cells.id = link));
    else if (reserved !== undefined) cells.id = reserved = addToId(reserved, 1);
  });
}

/** Inserts the landings' rows, and gives each landing its id. `forNull` has what a NULL becomes in each column. */
export async function insertLandings(
  target: Target,
  spec: Upsert,
  landings: Landing[],
  forNull: Cells,
): Promise<void> {
  if (landings.length === 0) return;
  const { table, key, onInsert = [], stamps, keepsKnown } = spec;
  const now = mysqlTime(new Date()).slice(0, 19);
  const fixed = [...key, ...onInsert];
  const columns = new Set(Object.keys(forNull));
  const rows = landings.map(({ values, writes }): Cells => {
    const cells: Cells = { ...values };
    for (const name of fixed) cells[name] = writes[0]!.values[name];
    for (const name in forNull) {
      if (cells[name] === null || (cells[name] === undefined && keepsKnown?.(name)))
        cells[name] = forNull[name];
    }
    if (stamps) cells[stamps.created] = cells[stamps.updated] = now;
    spec.beforeInsert?.(cells as Row);
    for (const name in cells) if (!(name in forNull)) columns.add(name);
    return cells;
  });
  if (spec.role === 'own' && !key.includes('id')) await chooseIds(target, spec, landings, rows);
  columns.delete('id');
  for (const withId of [true, false]) {
    const part = [...rows.keys()].filter((index) => (rows[index]!.id !== undefined) === withId);
    const ids = await insertRows(
      target.tx,
      table,
      withId ? ['id', ...columns] : [...columns],
      part.map((index) => rows[index]!),
    );
    part.forEach((index, at) => (landings[index]!.id = ids[at]));
  }
}
