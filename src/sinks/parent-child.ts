import type { Table } from '../mysql/catalog.js';
import { keyOf, type Id, type Row } from '../mysql/rows.js';
import { ident, literal } from '../mysql/sql.js';
import type { Item, Sink, Target } from '../engine/pipeline.js';
import { find, type Stored } from './find.js';
import { fit, valueForNull, type Values } from './fit.js';
import { upsert, type Landing, type Upsert, type Write } from './upsert.js';

export interface ParentChild {
  parent: Values;
  child: Values;
}

export interface ParentChildOptions {
  parent: {
    table: string;
    /** The columns that identify a parent. Give them a unique index. Of several matches, the lowest id is used. */
    key: string[];
    /** The row with the greatest value here sets the parent's other columns. Without it, the greatest values do. */
    newestBy?: string;
  };
  child: {
    table: string;
    /** The column that takes the parent's id. */
    parentColumn: string;
    /** The columns that identify a child, which may include `parentColumn`. Give them a unique index. */
    key: string[];
  };
}

/** For tables that may hold rows under keys of an unknown recipe. */
export interface SharedKeys {
  /** The column that holds a key made from the others. A stored row keeps its own. */
  column: string;
  /** How our own keys begin. */
  prefix: string;
  /** With the parent, these identify a child whatever its key. */
  natural: string[];
}

function compareValues(a: Row, b: Row, columns: string[]): number {
  for (const name of columns) {
    const [x = null, y = null] = [a[name], b[name]];
    if (x !== y) return x === null ? -1 : y === null || x > y ? 1 : -1;
  }
  return 0;
}

async function findUnderOtherKeys(
  { tx, writes }: Target,
  table: Table,
  { column, prefix, natural }: SharedKeys,
  link: { column: string; parentsOf: Map<Item, Landing> },
  missing: Write[],
  read: string[],
): Promise<(Stored | undefined)[]> {
  const [key, start] = [`t.${ident(column)}`, literal(prefix)];
  const end = literal(prefix.slice(0, -1) + String.fromCharCode(prefix.charCodeAt(prefix.length - 1) + 1));
  const foreign = `${key} < ${start} OR ${key} >= ${end}`;
  if ((await tx.rows(`SELECT 1 FROM ${table.sql} t WHERE ${foreign} LIMIT 1`)).length === 0) return [];
  const by = [link.column, ...natural];
  const probes = new Map<string, Row>();
  const wanted = missing.map(({ item, values }) =>
    link.parentsOf.get(item)!.stored.map(({ id }) => {
      const probe: Row = { [link.column]: id };
      for (const name of natural) probe[name] = values[name] ?? valueForNull(table, name) ?? null;
      probes.set(keyOf(probe, by), probe);
      return keyOf(probe, by);
    }),
  );
  // Written so that the key's index is not chosen: that range may be most of the table.
  const where = `LEFT(${key}, ${prefix.length}) <> ${start}`;
  const matches = await find(tx, { table, by, read, lock: writes !== 'none', where }, [...probes.values()]);
  const found = new Map([...probes.keys()].map((text, index) => [text, matches[index]!.rows[0]]));
  return wanted.map((texts) => texts.map((text) => found.get(text)).find(Boolean));
}

export function sharedParentChildSink(
  { parent, child }: ParentChildOptions,
  keys?: SharedKeys,
): Sink<ParentChild> {
  const onInsert = keys ? [keys.column] : [];
  const newest = parent.newestBy === undefined ? [] : [parent.newestBy];
  const fixed = new Set([...parent.key, ...onInsert, ...newest]);
  // Ties go to the greater values, so that the order of arrival makes no difference.
  const later = (current: Row, incoming: Row): Row => {
    const order = [...newest, ...Object.keys(incoming).filter((name) => !fixed.has(name))];
    return compareValues(incoming, current, order) > 0 ? incoming : current;
  };
  const parents = (table: Table, merge: Upsert['merge']): Upsert => ({
    table,
    key: parent.key,
    onInsert,
    merge,
  });

  return {
    tables: [parent.table, child.table],

    async write(items, target) {
      const [parentTable, childTable] = [await target.table(parent.table), await target.table(child.table)];
      const whole = [...child.key, ...(keys?.natural ?? [])];
      const fitted = items
        .map((item) => ({
          item,
          values: fit(parentTable, item.value.parent, [...parent.key, ...onInsert], item),
          child: fit(childTable, item.value.child, whole, item),
        }))
        .filter(({ item }) => !item.rejection);
      const landings = await upsert(target, parents(parentTable, later), fitted);
      if (target.memory) {
        fitted.forEach(({ values }, index) => {
          const { id } = landings[index]!;
          if (id === undefined || Object.keys(values).every((name) => fixed.has(name))) return;
          target.memory!.set(`${id}`, later(target.memory!.get(`${id}`) ?? values, values));
        });
      }

      const parentsOf = new Map<Item, Landing>(fitted.map(({ item }, index) => [item, landings[index]!]));
      const writes = fitted.map(({ item, child: values }, index) => {
        values[child.parentColumn] = landings[index]!.id ?? null;
        return { item, values };
      });
      const spec: Upsert = { table: childTable, key: child.key, own: true };
      if (landings.some(({ stored }) => stored.length > 1)) {
        // A child under a duplicate of its parent stays where it is.
        spec.merge = (current, incoming, item) =>
          parentsOf.get(item)!.stored.some(({ id }) => id === (current[child.parentColumn] as Id))
            ? { ...incoming, [child.parentColumn]: current[child.parentColumn]! }
            : incoming;
      }
      if (keys && !target.fresh) {
        const link = { column: child.parentColumn, parentsOf };
        spec.fallback = (missing, read) => findUnderOtherKeys(target, childTable, keys, link, missing, read);
      }
      await upsert(target, spec, writes);
    },

    // While rows arrive, a stored value wins its ties. Having seen every row, we know whether it should have.
    async finish(target) {
      const table = await target.table(parent.table);
      const merge = (current: Row, incoming: Row): Row =>
        newest.length > 0 && compareValues(incoming, current, newest) >= 0 ? incoming : current;
      const known = [...(target.memory?.values() ?? [])];
      while (known.length > 0) {
        const writes = known
          .splice(0, 1000)
          .map((values) => ({ values, item: { stagingId: 0, value: 0, warnings: [] } }));
        await upsert(target, parents(table, merge), writes);
      }
    },
  };
}

/** The common sink: finds or creates a parent, and upserts a child under it. Both tables need an auto-increment `id`. */
export function parentChildSink(options: ParentChildOptions): Sink<ParentChild> {
  return sharedParentChildSink(options);
}
