import { idOf, type Id } from '../../mysql/rows.js';
import type { Session } from '../../mysql/session.js';
import type { TableName } from '../../mysql/catalog.js';

export interface SnapshotRequest extends TableName {
  reason: string;
  /** Null: from the first row. */
  afterId: Id | null;
  /** Null until the work begins. */
  lastId: Id | null;
  published: number;
  revision: number;
}

/** Asks the reader to publish a table's rows. A request for a table that has one already widens it. */
export async function requestSnapshot(
  session: Session,
  { database, table }: TableName,
  reason: string,
  afterId: Id | null = null,
): Promise<void> {
  // LEAST gives NULL, the first row, if either is NULL.
  await session.run(
    `INSERT INTO landfall_snapshots (table_schema, table_name, reason, after_id) VALUES (?, ?, ?, ?) AS new
     ON DUPLICATE KEY UPDATE after_id = LEAST(landfall_snapshots.after_id, new.after_id), last_id = NULL,
       revision = landfall_snapshots.revision + 1`,
    [database, table, reason, afterId],
  );
}

/** The snapshots that are not finished, oldest first. */
export async function listSnapshots(session: Session): Promise<SnapshotRequest[]> {
  const rows = await session.rows<SnapshotRequest>(
    `SELECT table_schema AS \`database\`, table_name AS \`table\`, reason, after_id AS afterId, last_id AS lastId,
            published, revision
     FROM landfall_snapshots ORDER BY requested_at`,
  );
  const id = (value: Id | null): Id | null => (value === null ? null : idOf(value));
  return rows.map((row) => ({ ...row, afterId: id(row.afterId), lastId: id(row.lastId) }));
}

/** Has no effect if the table was asked for again meanwhile. */
export async function saveProgress(
  session: Session,
  request: SnapshotRequest,
  finished: boolean,
): Promise<void> {
  const { database, table, revision, afterId, lastId, published } = request;
  const where = 'WHERE table_schema = ? AND table_name = ? AND revision = ?';
  if (finished) await session.run(`DELETE FROM landfall_snapshots ${where}`, [database, table, revision]);
  else {
    await session.run(`UPDATE landfall_snapshots SET after_id = ?, last_id = ?, published = ? ${where}`, [
      ...[afterId, lastId, published],
      ...[database, table, revision],
    ]);
  }
}
