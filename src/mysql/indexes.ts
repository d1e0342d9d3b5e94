import type { Table } from './catalog.js';
import type { Session } from './session.js';

export interface Index {
  name: string;
  unique: boolean;
  /** In lower case. */
  columns: string[];
}

/** The table's visible indexes, those with the fewest columns first. */
export async function readIndexes(session: Session, { database, name }: Table): Promise<Index[]> {
  const parts = await session.rows<{ name: string; repeats: number; column: string | null }>(
    `SELECT INDEX_NAME AS name, NON_UNIQUE AS repeats, LOWER(COLUMN_NAME) AS \`column\` FROM information_schema.STATISTICS
     WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? AND IS_VISIBLE = 'YES' ORDER BY INDEX_NAME, SEQ_IN_INDEX`,
    [database, name],
  );
  const indexes = new Map<string, Index>();
  for (const part of parts) {
    if (!indexes.has(part.name))
      indexes.set(part.name, { name: part.name, unique: !part.repeats, columns: [] });
    indexes.get(part.name)!.columns.push(part.column ?? '');
  }
  return [...indexes.values()].sort((a, b) => a.columns.length - b.columns.length);
}
