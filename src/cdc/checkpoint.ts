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
  /** By topic, the number of records that it has been given. */
  topicLengths?: Record<string, number>;
  /** The commit time of the last transaction read, in milliseconds since 1970. */
  readAt: number;
}

export async function loadCheckpoint(session: Session, prefix: string): Promise<Checkpoint | undefined> {
  const [row] = await session.rows<
    Position & { highestIds: string; topicLengths: string | null; readAt: string }
  >(
    `SELECT server_uuid AS serverUuid, file, position, file_started_at AS fileStartedAt, gtid_set AS gtidSet,
            highest_ids AS highestIds, topic_lengths AS topicLengths, read_at AS readAt
     FROM landfall_checkpoint WHERE prefix = ?`,
    [prefix],
  );
  if (!row) return undefined;
  const highestIds = JSON.parse(row.highestIds) as Checkpoint['highestIds'];
  const topicLengths = JSON.parse(row.topicLengths ?? '{}') as Checkpoint['topicLengths'];
  return { ...row, highestIds, topicLengths, readAt: parseMysqlTime(row.readAt).getTime() };
}

/** The write itself comes back through the binlog, and so serves as the reader's heartbeat. */
export async function saveCheckpoint(
  session: Session,
  prefix: string,
  checkpoint: Checkpoint,
): Promise<void> {
  const { serverUuid, file, position, fileStartedAt, gtidSet, highestIds, topicLengths, readAt } = checkpoint;
  await session.run(
    `REPLACE INTO landfall_checkpoint
       (prefix, server_uuid, file, position, file_started_at, gtid_set, highest_ids, topic_lengths, read_at, updated_at)
     VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NOW(6))`,
    [
      prefix,
      serverUuid,
      file,
      position,
      fileStartedAt,
      gtidSet,
      JSON.stringify(highestIds),
      JSON.stringify(topicLengths ?? {}),
      mysqlTime(new Date(readAt)),
    ],
  );
}

/** A commit that moves nothing. */
export async function touchCheckpoint(session: Session, prefix: string): Promise<void> {
  await session.run('UPDATE landfall_checkpoint SET updated_at = NOW(6) WHERE prefix = ?', [prefix]);
}
