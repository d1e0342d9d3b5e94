import { sleep } from '../common/lifecycle.js';
import type { Database } from '../mysql/database.js';
import { readIndexes } from '../mysql/indexes.js';
import type { Id } from '../mysql/rows.js';
import { ident, idList } from '../mysql/sql.js';
import { applyBatch } from '../pipeline/apply.js';
import type { Counts } from '../pipeline/batch.js';
import { MAX_BATCH_ROWS } from '../pipeline/limits.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { pendingCondition } from '../pipeline/staging.js';

export interface Swept extends Counts {
  /** Rows that were parked or discarded before, and have not changed. */
  passedOver: number;
  durationMs: number;
}

export interface SweepOptions {
  signal: AbortSignal;
  /** Time for the stream to take the rows that it already has. */
  graceMs?: number;
  onProgress?: (counts: Counts) => void;
}

/** `FROM … WHERE …` for a pipeline's pending rows, at a cost that follows their number. */
export async function pendingRows(db: Database, pipeline: Pipeline): Promise<string> {
  const table = await db.table(pipeline.database, pipeline.table);
  const mark = table.column(pipeline.mark.column).name.toLowerCase();
  const index = (await readIndexes(db, table)).find(({ columns }) => columns[0] === mark);
  // With ORDER BY id, MySQL is tempted to walk the primary key past every done row.
  const hint = index ? `FORCE INDEX (${ident(index.name)})` : '';
  return `FROM ${table.sql} ${hint} WHERE ${pendingCondition(pipeline.mark)}`;
}

/** Applies the rows that are pending when it begins. Needs no Kafka. */
export async function sweep(
  db: Database,
  pipeline: Pipeline,
  { signal, graceMs = 0, onProgress }: SweepOptions,
): Promise<Swept> {
  const pending = await pendingRows(db, pipeline);
  const [last] = await db.rows<{ id: Id }>(`SELECT id ${pending} ORDER BY id DESC LIMIT 1`);
  if (last) await sleep(graceMs, signal);
  const startedAt = Date.now();
  const swept = { synced: 0, parked: 0, warnings: 0, passedOver: 0, durationMs: 0 };
  for (let after = ''; last && !signal.aborted;) {
    const batch = await db.rows<{ id: Id }>(
      `SELECT id ${pending} ${after} AND id <= ${idList([last.id])} ORDER BY id LIMIT ${MAX_BATCH_ROWS}`,
    );
    if (batch.length === 0) break;
    after = `AND id > ${idList([batch.at(-1)!.id])}`;
    const { synced, parked, warnings, entries } = await applyBatch(db, pipeline, batch, {
      path: 'reconciler',
    });
    swept.synced += synced;
    swept.parked += parked;
    swept.warnings += warnings;
    swept.passedOver += entries.filter(({ setAside }) => setAside).length;
    onProgress?.(swept);
  }
  swept.durationMs = Date.now() - startedAt;
  if (!signal.aborted) {
    await db.run(
      'REPLACE INTO landfall_sweeps (pipeline, synced, parked, duration_ms, finished_at) VALUES (?, ?, ?, ?, NOW(3))',
      [pipeline.name, swept.synced, swept.parked, swept.durationMs],
    );
  }
  return swept;
}
