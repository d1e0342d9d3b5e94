import type { MysqlSettings } from '../mysql/connection.js';
import { ER, hasErrno } from '../mysql/errors.js';
import type { Session } from '../mysql/session.js';
import { readFileStart } from './binlog/dump.js';
import type { Position } from './checkpoint.js';

export interface ServerLogs {
  /** The end of the binlog. */
  end: Position;
  sizes: Map<string, number>;
}

export async function readServerLogs(session: Session): Promise<ServerLogs> {
  const [server] = await session.rows<{ uuid: string; mode: string; executed: string }>(
    'SELECT @@server_uuid AS uuid, @@GLOBAL.gtid_mode AS mode, @@GLOBAL.gtid_executed AS executed',
  );
  const logs = await session.rows<{ Log_name: string; File_size: number }>('SHOW BINARY LOGS');
  const { Log_name: file, File_size: position } = logs.at(-1)!;
  const gtidSet = server!.mode === 'ON' ? server!.executed.replace(/\s/g, '') : null;
  return {
    end: { serverUuid: server!.uuid, file, position, fileStartedAt: null, gtidSet },
    sizes: new Map(logs.map((log) => [log.Log_name, log.File_size])),
  };
}

const numberOf = (file: string): number => Number(file.split('.').at(-1));

/** Why the binlog cannot be followed from the checkpoint without missing something, if that is so. */
export async function findGap(
  session: Session,
  settings: MysqlSettings,
  { end, sizes }: ServerLogs,
  checkpoint: Position,
): Promise<string | undefined> {
  const { file, position, fileStartedAt, gtidSet } = checkpoint;
  const sameServer = checkpoint.serverUuid === end.serverUuid;
  if (sameServer) {
    const size = sizes.get(file);
    // If the server will not send the file, following it will show whether that lasts.
    const startOfFile = (): Promise<unknown> =>
      readFileStart(settings, file).catch((error: unknown) => {
        if (!hasErrno(error, ER.BINLOG_UNREADABLE)) throw error;
        return fileStartedAt;
      });
    const reset =
      size === undefined
        ? numberOf(file) > numberOf(end.file)
        : size < position || (fileStartedAt !== null && fileStartedAt !== (await startOfFile()));
    if (reset) return `the binlog was reset since ${file} was read`;
  }
  if (gtidSet !== null && end.gtidSet !== null) {
    const [sets] = await session.rows<{ kept: number; known: number }>(
      'SELECT GTID_SUBSET(@@GLOBAL.gtid_purged, ?) AS kept, GTID_SUBSET(?, @@GLOBAL.gtid_executed) AS known',
      [gtidSet, gtidSet],
    );
    if (!sets!.kept) return 'transactions were purged from the binlog before they were read';
    return sets!.known ? undefined : 'this server lacks transactions that were already read';
  }
  if (!sameServer) return 'this is another server, and without GTIDs the position means nothing on it';
  return sizes.has(file) ? undefined : `${file} was purged before it was read`;
}

/** The checkpoint, in the terms of a server that has been found to have no gap. */
export function onThisServer({ end, sizes }: ServerLogs, checkpoint: Position): Position {
  const { serverUuid, file, position, fileStartedAt } = checkpoint;
  const gtidSet = end.gtidSet === null ? null : checkpoint.gtidSet;
  const files = [...sizes.keys()];
  // The stream's first events will name the file. Until then, the oldest one is never ahead.
  if (serverUuid !== end.serverUuid) return { ...end, file: files[0]!, position: 4, gtidSet };
  // The protocol cannot ask for a position past 4 GiB. A file ends with the transaction that took it there.
  const next = position >= 2 ** 32 && sizes.has(file) && files[files.indexOf(file) + 1];
  return next
    ? { ...end, file: next, position: 4, gtidSet }
    : { serverUuid, file, position, fileStartedAt, gtidSet };
}
