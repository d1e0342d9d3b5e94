import { Table, type Column } from '../mysql/catalog.js';
import type { Row, Value } from '../mysql/rows.js';
import type { Transaction } from '../mysql/session.js';
import { itemOf } from '../engine/entries.js';
import type { Change, Pipeline } from '../engine/pipeline.js';

/** What a sink was seen to do with one table. Names are in lower case. */
export interface Use {
  /** Every column that it asked for. */
  needed: Set<string>;
  /** The columns of its inserts. Empty if it made none. */
  filled: Set<string>;
  /** The columns by which it finds a row. */
  key?: string[];
}

const STAND_IN: Omit<Column, 'name'> = {
  ...{ type: 'varchar', definition: 'varchar(1024)', nullable: true, default: null, extra: '', scale: null },
  ...{ maxChars: 1024, maxBytes: 4096, charset: 'utf8mb4', collation: 'utf8mb4_0900_bin' },
};

/** Has whatever column it is asked for, so that one rehearsal finds all that are missing. */
class Prop extends Table {
  readonly use: Use = { needed: new Set(), filled: new Set() };

  override column(name: string): Column {
    this.use.needed.add(name.toLowerCase());
    return this.find(name) ?? { ...STAND_IN, name };
  }
}

function madeUp({ type }: Column): Value {
  if (type === 'json') return '{"company": "1", "url_location": "1010"}';
  if (/date|time/.test(type)) return '2026-01-01 00:00:00';
  return /int$|float|double/.test(type) ? 1 : '1';
}

/**
 * Learns what a sink needs of its tables, by letting it write a made-up row and some real ones to a database
 * that is empty and keeps nothing. MySQL is not involved, so it works for any pipeline and costs nothing.
 */
export async function rehearse(
  pipeline: Pipeline,
  tables: Map<string, Table>,
  rows: Row[],
): Promise<Map<string, Use>> {
  const props = new Map<string, Prop>();
  const table = (name: string): Promise<Prop> => {
    if (!props.has(name)) props.set(name, new Prop(pipeline.database, name, tables.get(name)?.columns ?? []));
    return Promise.resolve(props.get(name)!);
  };
  const tx: Transaction = {
    idStep: 1,
    rows: () => Promise.resolve([]),
    run(sql) {
      const [, into, columns = ''] = /^INSERT INTO (`.+?`) \((`.+?`)\) VALUES/.exec(sql) ?? [];
      const use = [...props.values()].find((prop) => prop.sql === into)?.use;
      for (const name of columns.toLowerCase().slice(1, -1).split('`,`')) {
        use?.filled.add(name);
        use?.needed.add(name);
      }
      return Promise.resolve({ affectedRows: 1, insertId: 1 });
    },
  };
  const columns = tables.get(pipeline.table)?.columns ?? [];
  const invented: Row = Object.fromEntries(columns.map((column) => [column.name, madeUp(column)]));
  for (const name of pipeline.identity) invented[name] ??= '1';
  const items = [invented, ...rows]
    .map((row, id) => itemOf(pipeline, { id, row, state: 'pending' }))
    .filter(({ rejection }) => !rejection);

  const changes: Change[] = [];
  try {
    const target = { tx, table, writes: 'all', fresh: true, inPlace: false, changes } as const;
    if (items.length > 0) await pipeline.sink.write(items, target);
  } catch {
    // A sink with SQL of its own may not get by without answers. What it did until then still counts.
  }
  for (const { table: name, key } of changes) {
    const use = props.get(name)?.use;
    if (use) use.key ??= Object.keys(key).map((column) => column.toLowerCase());
  }
  return new Map([...props].map(([name, { use }]) => [name, use]));
}
