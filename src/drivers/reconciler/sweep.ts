import { sleep } from '../../common/lifecycle.js';
import type { Database } from '../../mysql/database.js';
import { readIndexes } from '../../mysql/indexes.js';
import type { Id } from '../../mysql/rows.js';
import { ident, idList } from '../../mysql/sql.js';
import { applyBatch } from '../../engine/apply.js';
import type { Candidate, Counts } from '../../engine/batch.js';
import { inBatches, LANES, MAX_BATCH_ROWS } from '../../engine/limits.js';
import type { Pipeline } from '../../engine/pipeline.js';
import { pendingCondition } from '../../engine/staging.js';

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

const PAGE_ROWS = 2 * LANES * MAX_BATCH_ROWS;

/** `FROM … WHERE …` for a pipeline's pending rows, at a cost that follows their number. */
export async function pendingRows(db: Database, pipeline: Pipeline): Promise<string> {
  const table = await db.table(pipeline.database, pipeline.table);
  const mark = table.column(pipeline.mark.column).name.toLowerCase();
  const index = (await readIndexes(db, table)).find(({ columns }) => columns[0] === mark);
  // With ORDER BY id, MySQL is tempted to walk the primary key past every done row.
  const hint = index ? `FORCE INDEX (${ident(index.name)})` : '';
  return `FROM ${table.sql} ${hint} WHERE ${pendingCondition(pipeline.mark)}`;
}

type Page = (Candidate & { lane: number })[];

/** Rows with one partition key get one lane, so lanes neither share parents nor reorder an identity. */
async function* pagesOf(
  db: Database,
  pipeline: Pipeline,
  pending: string,
  lastId: Id,
  signal: AbortSignal,
): AsyncGenerator<Page> {
  const lane = `CRC32(CONCAT_WS('|', ${pipeline.partitionBy.map((name) => `CAST(${ident(name)} AS BINARY)`).join()})) % ${LANES}`;
  for (let after = ''; !signal.aborted;) {
    const page: Page = await db.rows(
      `SELECT id, ${lane} AS lane ${pending} ${after} AND id <= ${idList([lastId])} ORDER BY id LIMIT ${PAGE_ROWS}`,
    );
    // Without a backlog, lanes would gain nothing.
    if (page.length < PAGE_ROWS && after === '') for (const row of page) row.lane = 0;
    yield page;
    if (page.length < PAGE_ROWS) return;
    after = `AND id > ${idList([page.at(-1)!.id])}`;
  }
}

/** Lets one lane run a page ahead of another, so that Node's work and MySQL's overlap. */
async function inLanes(pages: AsyncIterable<Page>, apply: (rows: Page) => Promise<void>): Promise<void> {
  let lanes = Array.from({ length: LANES }, () => Promise.resolve());
  try {
    for await (const page of pages) {
      const before = lanes;
      lanes = before.map((work, index) => work.then(() => apply(page.filter(({ lane }) => lane === index))));
      // A failure is reported when its lane is next awaited.
      for (const work of lanes) work.catch(() => undefined);
      await Promise.all(before);
    }
  } finally {
    await Promise.allSettled(lanes);
  }
  await Promise.all(lanes);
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
  const applyAll = async (rows: Candidate[]): Promise<void> => {
    for (const batch of inBatches(rows)) {
      if (signal.aborted) return;
      const { synced, parked, warnings, entries } = await applyBatch(db, pipeline, batch, {
        path: 'reconciler',
      });
      swept.synced += synced;
      swept.parked += parked;
      swept.warnings += warnings;
      swept.passedOver += entries.filter(({ setAside }) => setAside).length;
      onProgress?.(swept);
    }
  };
  if (last) await inLanes(pagesOf(db, pipeline, pending, last.id, signal), applyAll);
  swept.durationMs = Date.now() - startedAt;
  if (!signal.aborted) {
    await db.run(
      'REPLACE INTO landfall_sweeps (pipeline, synced, parked, duration_ms, finished_at) VALUES (?, ?, ?, ?, NOW(3))',
      [pipeline.name, swept.synced, swept.parked, swept.durationMs],
    );
  }
  return swept;
}
