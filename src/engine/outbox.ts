import { pack, unpack, type Id, type Row } from '../mysql/rows.js';
import type { Session } from '../mysql/session.js';
import { literal } from '../mysql/sql.js';
import type { Pipeline } from './pipeline.js';

export const OUTBOX_TABLE = 'landfall_outbox';

export interface OutboxEntry {
  database: string;
  table: string;
  rows: Row[];
  /** When staging held these rows, in microseconds. Absent in the entries of release 1. */
  readAt?: number;
}

/** Keeps versions that were synced without an event until the reader has published them. */
export async function addToOutbox(
  session: Session,
  { database, table }: Pipeline,
  versions: { row: Row; at: number }[],
): Promise<void> {
  if (versions.length === 0) return;
  // Before the reader's first start there is no need: it begins with a snapshot.
  if ((await session.rows('SELECT 1 FROM landfall_checkpoint LIMIT 1')).length === 0) return;
  const entries = new Map<number, OutboxEntry>();
  for (const { row, at } of versions) {
    if (!entries.get(at)?.rows.push(row)) entries.set(at, { database, table, rows: [row], readAt: at });
  }
  const contents = [...entries.values()].map((entry) => `(${literal(pack(entry))})`);
  await session.run(`INSERT INTO ${OUTBOX_TABLE} (content) VALUES ${contents.join()}`);
}

export function readOutboxEntry(content: string): OutboxEntry {
  return unpack<OutboxEntry>(content);
}

/** The id of the pipeline's newest entry that is still unpublished, of those up to an id. */
export async function newestOutboxEntry(
  session: Session,
  { database, table }: Pipeline,
  upTo?: Id,
): Promise<Id | undefined> {
  const start = `${pack({ database, table }).slice(0, -1)},`;
  const [entry] = await session.rows<{ id: Id }>(
    `SELECT id FROM ${OUTBOX_TABLE} WHERE LEFT(content, CHAR_LENGTH(?)) = ? AND id <= COALESCE(?, id) ORDER BY id DESC LIMIT 1`,
    [start, start, upTo ?? null],
  );
  return entry?.id;
}
