import type { Sink } from '../engine/pipeline.js';
import type { Values } from './fit.js';
import { isPlainObject } from './tables/shape.js';
import { tablesSink } from './tables/sink.js';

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

/** Here a column that is named but undefined is NULL, as is a part of the key that is left out. */
function withNulls(row: unknown, key: string[], reference?: string): unknown {
  if (!isPlainObject(row)) return row;
  const named = new Set(Object.keys(row).map((name) => name.toLowerCase()));
  const names = [...Object.keys(row), ...key.filter((name) => !named.has(name.toLowerCase()))];
  return Object.fromEntries(
    names.filter((name) => name !== reference).map((name) => [name, row[name] ?? null]),
  );
}

/** Finds or creates a parent, and upserts a child under it. Both tables need an auto-increment `id`. */
export function parentChildSink({ parent, child }: ParentChildOptions): Sink<ParentChild> {
  const references = { [child.parentColumn]: 'parent' };
  const sink: Sink<unknown> = tablesSink({
    parent: { table: parent.table, key: parent.key, newestBy: parent.newestBy ?? [] },
    child: { table: child.table, key: child.key, own: true, references },
  });
  const prepared = (result: unknown): unknown =>
    isPlainObject(result)
      ? {
          ...result,
          parent: withNulls(result.parent, parent.key),
          child: withNulls(result.child, child.key, child.parentColumn),
        }
      : result;
  return { ...sink, check: (result, notes) => sink.check!(prepared(result), notes) as ParentChild };
}
