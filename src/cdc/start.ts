import { recordPossibleIdReset } from '../engine/id-resets.js';
import { addProblems, md5 } from '../problems/store.js';
import { loadCheckpoint, saveCheckpoint, type Checkpoint } from './checkpoint.js';
import { findGap, onThisServer, readServerLogs } from './resume.js';
import { requestSnapshot } from './snapshot/requests.js';
import { highestId, snapshottable } from './snapshot/snapshots.js';
import type { Term } from './term.js';
import { reportShortTopic } from './topic-loss.js';

async function reportGap({ leader, log }: Term, saved: Checkpoint, gap: string): Promise<void> {
  const message = `There is a gap in the binlog: ${gap}. Staging is published again. Rows that came and went in the gap, unswept, are lost.`;
  const problem = { field: 'binlog', cause: 'binlog-gap', message, contentHash: md5(JSON.stringify(saved)) };
  await addProblems(leader, [{ ...problem, pipeline: 'reader', kind: 'warning' }]);
  log.error(message);
}

/**
 * Finds where to read from, and asks for snapshots of whatever the binlog will not show from there.
 * `refusal` is why the server refused the last attempt to read from the checkpoint.
 */
export async function prepareStart(term: Term, refusal?: string): Promise<Checkpoint> {
  const { db, leader, watched, publisher, prefix, log } = term;
  const tables = await watched.list(db);
  const saved = await loadCheckpoint(leader, prefix);
  await publisher.prepare(
    tables.map(({ topic }) => topic),
    saved?.topicLengths,
  );

  const logs = await readServerLogs(leader);
  const gap = saved && ((await findGap(leader, db.settings, logs, saved)) ?? refusal);
  const resumed = gap ? undefined : saved;
  const checkpoint: Checkpoint = {
    ...(resumed ? onThisServer(logs, resumed) : logs.end),
    readAt: resumed?.readAt ?? Date.now(),
    highestIds: {},
    topicLengths: publisher.lengths(),
  };

  // The position and the snapshots that it needs are recorded together, or not at all.
  await leader.run('START TRANSACTION');
  if (gap) await reportGap(term, saved, gap);
  if (resumed?.serverUuid !== logs.end.serverUuid) await recordPossibleIdReset(leader);
  // Listed again, since the binlog will not show what came before the position.
  for (const table of await watched.list(db)) {
    const { topic } = table;
    const missing = (saved?.topicLengths?.[topic] ?? 0) - (checkpoint.topicLengths![topic] ?? 0);
    if (missing > 0) await reportShortTopic(term, leader, table, missing);
    const highest = resumed?.highestIds[topic];
    checkpoint.highestIds[topic] = highest ?? null;
    if (highest !== undefined) continue;
    const found = await snapshottable(db, table);
    if (!found)
      log.warn({ table: table.table }, 'the table has no integer id, so only its new rows are published');
    else checkpoint.highestIds[topic] = await highestId(db, found);
    if (checkpoint.highestIds[topic] !== null)
      await requestSnapshot(leader, table, gap ? 'binlog gap' : 'first start');
  }
  await saveCheckpoint(leader, prefix, checkpoint);
  await leader.run('COMMIT');
  return checkpoint;
}
