import { quoted } from '../common/text.js';
import type { Table } from '../mysql/catalog.js';
import { addToId, keyOf, mysqlTime, type Id, type Row, type Value } from '../mysql/rows.js';
import { idList } from '../mysql/sql.js';
import { insertRows, updateRows, type Cells } from '../mysql/statements.js';
import type { Change, Item, Outcome, Target } from '../engine/pipeline.js';
import { find, type Stored } from './find.js';
import { valueForNull } from './fit.js';

/** One item's values for one table. They have been through `fit`. */
export interface Write {
  item: Item;
  values: Row;
}

export interface Upsert {
  table: Table;
  /** The columns that identify a row. A stored row keeps its own spelling of them. */
  key: string[];
  /** This is each item's own clean row, rather than a parent that items share. */
  own?: boolean;
  /** Gives the values that follow from the current ones and a write. By default the write replaces them. */
  merge?(current: Row, incoming: Row, item: Item): Row;
  /** Lets `merge` depend on other tables: called once the stored rows are found and locked. */
  beforeMerge?(landings: Landing[]): Promise<void>;
  /** Stored columns that `merge` reads but no write sets. */
  read?: string[];
  /** Columns that are written only with a new row. */
  onInsert?: string[];
  /** Columns that get the time of the insert, and of each change. */
  stamps?: { created: string; updated: string };
  /** A second way to find the rows that the key did not. */
  fallback?: (missing: Write[], read: string[]) => Promise<(Stored | undefined)[]>;
  /** The highest id that others refer to, if that is past the table's own. New rows stay above it. */
  reservedUpTo?(): Promise<Id | undefined>;
}

/** One clean row, and the writes that land on it. */
export interface Landing {
  /** Undefined only for a missing row when nothing is written. */
  id?: Id;
  /** Every stored row with this key, lowest id first. The first is the one in use. */
  stored: Stored[];
  writes: Write[];
}

/** MySQL's COALESCE(new, old), for every column. */
export function keepKnown(current: Row, incoming: Row): Row {
  const merged = { ...current };
  for (const name in incoming) merged[name] = incoming[name] ?? current[name] ?? null;
  return merged;
}

function same(a: Value | undefined, b: Value | undefined): boolean {
  return a === b || (Buffer.isBuffer(a) && Buffer.isBuffer(b) && a.equals(b));
}

async function locate(target: Target, spec: Upsert, writes: Write[], owned: string[]): Promise<Landing[]> {
  const { table, key } = spec;
  const keys = writes.map((write) => keyOf(write.values, key));
  const firstWrites = new Map<string, Write>();
  keys.forEach((text, index) => firstWrites.has(text) || firstWrites.set(text, writes[index]!));
  // Locking in key order keeps concurrent batches from deadlocking.
  const distinct = [...firstWrites.keys()].sort();
  const probes = distinct.map((text) => firstWrites.get(text)!);
  const read = [...owned, ...(spec.read ?? [])];
  const lock = owned.length > 0 && target.writes !== 'none';
  const matches = await find(
    target.tx,
    { table, by: key, read, lock },
    probes.map(({ values }) => values),
  );

  const missing = matches.flatMap((match, index) => (match.rows.length === 0 ? [index] : []));
  if (spec.fallback && missing.length > 0) {
    const others = await spec.fallback(
      missing.map((index) => probes[index]!),
      [...read, ...key],
    );
    others.forEach((row, index) => row && matches[missing[index]!]!.rows.push(row));
  }

  const byRow = new Map<Id, Landing>();
  const byKey = new Map<string, Landing>();
  matches.forEach(({ rows, first }, index) => {
    const place = rows[0]?.id ?? `new ${first}`;
    if (!byRow.has(place)) byRow.set(place, { id: rows[0]?.id, stored: rows, writes: [] });
    byKey.set(distinct[index]!, byRow.get(place)!);
  });
  return writes.map((write, index) => {
    const landing = byKey.get(keys[index]!)!;
    landing.writes.push(write);
    return landing;
  });
}

function warnOfMerges({ table, key, fallback }: Upsert, { stored, writes }: Landing): void {
  const kept = stored[0] ?? writes[0]!.values;
  if (fallback && stored[0]) return;
  for (const { item, values } of writes) {
    const name = key.find((column) => typeof values[column] === 'string' && values[column] !== kept[column]);
    if (name === undefined) continue;
    item.warnings.push({
      field: `${table.name}.${name}`,
      cause: 'merged',
      message: `${quoted(values[name])} was stored as ${quoted(kept[name])}: ${table.column(name).collation} makes them equal. A binary collation keeps them apart.`,
    });
  }
}

/** Gives a row that comes back the id that staging remembers, where that is free. */
async function chooseIds(target: Target, spec: Upsert, added: [Landing, Cells][]): Promise<void> {
  const links = added.map(
    ([{ writes }]) => writes.findLast(({ item }) => item.link !== undefined)?.item.link,
  );
  const wanted = links.filter((link) => link !== undefined);
  const taken = new Set<Id>();
  if (wanted.length > 0) {
    const rows = await target.tx.rows<Stored>(
      `SELECT id FROM ${spec.table.sql} WHERE id IN (${idList(wanted)})`,
    );
    for (const { id } of rows) taken.add(id);
  }
  let reserved = await spec.reservedUpTo?.();
  added.forEach(([, cells], index) => {
    const link = links[index];
    if (link !== undefined && Number(link) > 0 && !taken.has(link)) taken.add((cells.id = link));
    else if (reserved !== undefined) cells.id = reserved = addToId(reserved, 1);
  });
}

/**
 * Inserts the rows that are missing and updates those that differ, so a repeat writes nothing and uses no ids.
 * Gives, for each write, the row that it landed on.
 */
export async function upsert(target: Target, spec: Upsert, writes: Write[]): Promise<Landing[]> {
  if (writes.length === 0) return [];
  const { table, key, own, stamps } = spec;
  const names = new Set<string>();
  for (const { values } of writes) for (const name in values) names.add(name);
  const columns = [...names];
  const onInsert = columns.filter((name) => spec.onInsert?.includes(name));
  const owned = columns.filter((name) => !key.includes(name) && !onInsert.includes(name));
  const forNull: Cells = Object.fromEntries(columns.map((name) => [name, valueForNull(table, name)]));
  for (const { values } of writes) for (const name of key) values[name] ??= forNull[name] ?? null;
  const landings = await locate(target, spec, writes, owned);
  await spec.beforeMerge?.(landings);

  const now = mysqlTime(new Date()).slice(0, 19);
  const added: [Landing, Cells][] = [];
  const changed: Cells[] = [];
  const results: [Landing, Outcome, Change['differences']][] = [];
  for (const landing of new Set(landings)) {
    const [stored] = landing.stored;
    const { values: first } = landing.writes[0]!;
    let merged: Row = stored ?? {};
    for (const { values, item } of landing.writes)
      merged = spec.merge ? spec.merge(merged, values, item) : values;
    const cells: Cells = {};
    for (const name of owned)
      cells[name] = merged[name] ?? (forNull[name] === undefined ? stored?.[name] : forNull[name]);
    warnOfMerges(spec, landing);
    if (stored) {
      const differences = owned
        .filter((name) => !same(stored[name], cells[name]))
        .map((column) => ({ column, stored: stored[column] ?? null, expected: cells[column] ?? null }));
      if (differences.length > 0)
        changed.push({ ...cells, id: stored.id, ...(stamps && { [stamps.updated]: now }) });
      results.push([landing, differences.length > 0 ? 'changed' : 'unchanged', differences]);
    } else {
      for (const name of key) cells[name] = first[name];
      for (const name of onInsert) cells[name] = first[name] ?? forNull[name];
      if (stamps) cells[stamps.created] = cells[stamps.updated] = now;
      added.push([landing, cells]);
      results.push([landing, 'inserted', []]);
    }
  }

  if (target.writes !== 'none' && added.length > 0) {
    if (own) await chooseIds(target, spec, added);
    const inserted = stamps ? [...columns, stamps.created, stamps.updated] : columns;
    for (const withId of [true, false]) {
      const part = added.filter(([, cells]) => (cells.id !== undefined) === withId);
      const rows = part.map(([, cells]) => cells);
      const ids = await insertRows(target.tx, table, withId ? ['id', ...inserted] : inserted, rows);
      part.forEach(([landing], index) => (landing.id = ids[index]));
    }
  }
  if (target.writes === 'all' || (target.writes === 'missing' && !own)) {
    await updateRows(target.tx, table, stamps ? [...owned, stamps.updated] : owned, changed);
  }

  for (const [{ id, writes: landed }, outcome, differences] of results) {
    if (own) for (const { item } of landed) [item.id, item.outcome] = [id, outcome];
    if (!target.changes) continue;
    const { item, values } = landed.at(-1)!;
    const keyValues = Object.fromEntries(key.map((name) => [name, values[name] ?? null]));
    target.changes.push({
      table: table.name,
      own: own ?? false,
      id,
      key: keyValues,
      outcome,
      differences,
      stagingId: item.stagingId || undefined,
    });
  }
  return landings;
}
