import { mysqlTime, parseMysqlTime, type Id } from '../mysql/rows.js';
import type { Session } from '../mysql/session.js';

/** A place between two transactions. */
export interface Position {
  serverUuid: string;
  file: string;
  position: number;
  /** Milliseconds since 1970. */
  fileStartedAt: number | null;
  /** Null where GTIDs are off. */
  gtidSet: string | null;
}

export interface Checkpoint extends Position {
  /** By topic, the highest id published. Null for a table that had no rows. */
  highestIds: Record<string, Id | null>;
  /** The commit time of the last transaction read, in milliseconds since 1970. */
  readAt: number;
}

export async function loadCheckpoint(session: Session, prefix: string): Promise<Checkpoint | undefined> {
  const [row] = await session.rows<Position & { highestIds: string; readAt: string }>(
    `SELECT server_uuid AS serverUuid, file, position, file_started_at AS fileStartedAt, gtid_set AS gtidSet,
            highest_ids AS highestIds, read_at AS readAt
     FROM landfall_checkpoint WHERE prefix = ?`,
    [prefix],
  );
  if (!row) return undefined;
  const highestIds = JSON.parse(row.highestIds) as Checkpoint['highestIds'];
  return { ...row, highestIds, readAt: parseMysqlTime(row.readAt).getTime() };
}

/** The write itself comes back through the binlog, and so serves as the reader's heartbeat. */
export async function saveCheckpoint(
  session: Session,
  prefix: string,
  checkpoint: Checkpoint,
): Promise<void> {
  const { serverUuid, file, position, fileStartedAt, gtidSet, highestIds, readAt } = checkpoint;
  await session.run(
    `REPLACE INTO landfall_checkpoint
       (prefix, server_uuid, file, position, file_started_at, gtid_set, highest_ids, read_at, updated_at)
     VALUES (?, ?, ?, ?, ?, ?, ?, ?, NOW(6))`,
    [
      prefix,
      serverUuid,
      file,
      position,
      fileStartedAt,
      gtidSet,
      JSON.stringify(highestIds),
      mysqlTime(new Date(readAt)),
    ],
  );
}
