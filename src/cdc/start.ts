import type { Logger } from '../common/log.js';
import type { Connection } from '../mysql/connection.js';
import type { Database } from '../mysql/database.js';
import { addProblems, md5 } from '../pipeline/problems.js';
import type { Publisher } from '../topics/publisher.js';
import { loadCheckpoint, saveCheckpoint, type Checkpoint } from './checkpoint.js';
import { findGap, onThisServer, readServerLogs } from './resume.js';
import { requestSnapshot } from './snapshot-requests.js';
import { highestId, snapshottable } from './snapshots.js';
import type { Watched } from './watched.js';

export interface Start {
  db: Database;
  /** Holds the reader's lock. */
  leader: Connection;
  watched: Watched;
  publisher: Publisher;
  prefix: string;
  log: Logger;
  /** Why the server refused the last attempt to read from the checkpoint. */
  refusal?: string;
}

/** Finds where to read from, and asks for snapshots of whatever the binlog will not show from there. */
export async function prepareStart({
  db,
  leader,
  watched,
  publisher,
  prefix,
  log,
  refusal,
}: Start): Promise<Checkpoint> {
  const saved = await loadCheckpoint(leader, prefix);
  const logs = await readServerLogs(leader);
  const gap = saved && (refusal ?? (await findGap(leader, db.settings, logs, saved)));
  const checkpoint: Checkpoint =
    saved && !gap
      ? { ...saved, ...onThisServer(logs, saved) }
      : { ...logs.end, highestIds: {}, readAt: Date.now() };

  const tables = await watched.list(db);
  await publisher.prepare(tables.map(({ topic }) => topic));
  const known = checkpoint.highestIds;
  checkpoint.highestIds = {};
  // The position and the snapshots that it needs are recorded together, or not at all.
  await leader.run('START TRANSACTION');
  for (const table of tables) {
    const highest = known[table.topic];
    const emptied = highest && (await publisher.admin.ranges(table.topic)).every(({ high }) => high === 0);
    checkpoint.highestIds[table.topic] = highest ?? null;
    if (highest !== undefined && !emptied) continue;
    const found = await snapshottable(db, table);
    if (!found) {
      log.warn({ table: table.table }, 'the table has no integer id, so only its new rows are published');
      continue;
    }
    checkpoint.highestIds[table.topic] = await highestId(db, found);
    if (checkpoint.highestIds[table.topic] === null) continue;
    await requestSnapshot(leader, table, gap ? 'binlog gap' : emptied ? 'empty topic' : 'first start');
  }
  if (gap) {
    const message = `There is a gap in the binlog: ${gap}. Staging is published again. Rows that came and went in the gap, unswept, are lost.`;
    const problem = {
      field: 'binlog',
      cause: 'binlog-gap',
      message,
      contentHash: md5(JSON.stringify(saved)),
    };
    await addProblems(leader, [{ ...problem, pipeline: 'reader', kind: 'warning' }]);
    log.error(message);
  }
  await saveCheckpoint(leader, prefix, checkpoint);
  await leader.run('COMMIT');
  return checkpoint;
}
