import { sleep } from '../common/lifecycle.js';
import type { Table } from '../mysql/catalog.js';
import type { Database } from '../mysql/database.js';
import { breaksKey, isConflict, isBadValue } from '../mysql/errors.js';
import { compareIds } from '../mysql/rows.js';
import type { Transaction } from '../mysql/session.js';
import { revisits, type Applied, type Candidate, type Entry, type Mode } from './batch.js';
import { copyEntry, itemOf, resolve } from './entries.js';
import { addToOutbox } from './outbox.js';
import type { Change, Item, Pipeline, Problem, Target } from './pipeline.js';
import { BatchProblems } from '../problems/store.js';
import { markDone } from './staging.js';
import { TooManyBytes } from '../mysql/select-rows.js';
import { serverTime } from '../mysql/clock.js';
import { addToTallies } from './tallies.js';
import { laterDuplicates } from './duplicates.js';

function targetOf(db: Database, tx: Transaction, pipeline: Pipeline, mode: Mode): Target {
  return {
    tx,
    table: (name) => db.catalog.table(tx, mode.into ?? pipeline.database, name),
    writes: mode.writes ?? 'all',
    fresh: !revisits(mode),
    inPlace: mode.into === undefined,
    changes: revisits(mode) ? [] : undefined,
    memory: mode.memory,
  };
}

/** `rejection` is what MySQL said of this one row, which is then parked untried. */
async function write(
  pipeline: Pipeline,
  entries: Entry[],
  target: Target,
  rejection?: Problem,
): Promise<void> {
  const items: Item[] = [];
  for (const entry of entries) {
    const item = (entry.item = itemOf(pipeline, entry));
    item.rejection ??= rejection;
    if (!item.rejection) items.push(item);
  }
  if (items.length > 0) await pipeline.sink.write(items, target);
}

/** What is gone comes first, as it came. Then the rows that are there, by id. */
function inStagingOrder(entries: Entry[], twins: Entry[]): Entry[] {
  const isThere = ({ state }: Entry): boolean => state === 'pending' || state === 'done';
  const there = entries.filter(isThere);
  const ids = new Set(there.map(({ id }) => id));
  there.push(...twins.filter(({ id }) => !ids.has(id)));
  return [...entries.filter((entry) => !isThere(entry)), ...there.sort((a, b) => compareIds(a.id, b.id))];
}

/** A row that has left staging has one entry for each time that its event came. */
function countRows(entries: Entry[]): number {
  const gone = entries.filter(({ state }) => state === 'gone');
  return entries.length - gone.length + new Set(gone.map(({ id, item }) => `${id} ${item!.id}`)).size;
}

/** Writes the problems, the marks and the outbox, in that order: see TALLIES_TABLE. */
async function bookkeep(
  tx: Transaction,
  pipeline: Pipeline,
  table: Table,
  problems: BatchProblems,
  entries: Entry[],
  mode: Mode,
): Promise<Omit<Applied, 'entries' | 'changes'>> {
  const settled = entries.filter(({ item }) => mode.writes !== 'missing' || item?.outcome !== 'changed');
  const written = settled.filter(({ item, state }) => item && !item.rejection && state !== 'context');
  const synced = written.filter(({ state, item }) => state === 'pending' || item!.outcome !== 'unchanged');
  const counts = { synced: countRows(synced), ...(await problems.record(tx, settled, mode)) };
  const marks = written.filter(
    ({ state, item }) => state === 'pending' || (item!.link ?? item!.id) !== item!.id,
  );
  if (counts.synced + counts.parked + counts.warnings + marks.length === 0) return counts;

  const committedAt = mode.path === 'stream' ? synced.at(-1)?.candidate?.committedAt : undefined;
  await addToTallies(tx, pipeline.name, mode.path, counts, committedAt ? Date.now() - committedAt : null);
  await markDone(
    tx,
    table,
    pipeline.mark,
    marks.map(({ id, item }) => ({ id, link: item!.id })),
  );
  if (mode.path !== 'stream' && mode.path !== 'replay') {
    const { column, done } = pipeline.mark;
    const rows = synced.map(({ row, item }) => ({ ...row, [column]: done === 'id' ? item!.id! : done }));
    await addToOutbox(tx, pipeline, rows, await serverTime(tx));
  }
  return counts;
}

async function applyOnce(
  db: Database,
  tx: Transaction,
  pipeline: Pipeline,
  candidates: Candidate[],
  mode: Mode,
  rejection?: Problem,
): Promise<Applied> {
  const target = targetOf(db, tx, pipeline, mode);
  const result = { synced: 0, parked: 0, warnings: 0, changes: target.changes ?? [] };
  if (mode.into !== undefined) {
    const entries = candidates.map(copyEntry);
    await write(pipeline, entries, target, rejection);
    return { ...result, entries };
  }

  const table = await db.catalog.table(tx, pipeline.database, pipeline.table);
  const entries = await resolve(tx, pipeline, table, candidates, mode);
  if (entries.length === 0) return { ...result, entries };
  const problems = await BatchProblems.load(tx, pipeline, table, entries);
  const passOverParked = mode.path === 'reconciler' || mode.path === 'verify';
  const active = entries.filter((entry) => {
    if (entry.state === 'done') return revisits(mode);
    if (problems.is('discarded', entry)) entry.setAside = 'discarded';
    else if (passOverParked && problems.is('parked', entry)) entry.setAside = 'parked';
    // What is still on its way cannot be compared.
    return !entry.setAside && !(mode.path === 'verify' && entry.state === 'pending');
  });

  const twinsOf = (some: Entry[]): Promise<Entry[]> => laterDuplicates(tx, pipeline, table, some);
  await write(
    pipeline,
    mode.settle ? inStagingOrder(active, await twinsOf(active)) : active,
    target,
    rejection,
  );
  if (target.writes === 'all' && !mode.settle) {
    // A row that came late may just have overwritten the values of a later one.
    const changed = active.filter(({ item }) => item!.outcome === 'changed');
    const twins = await twinsOf(changed);
    if (twins.length > 0)
      await write(
        pipeline,
        inStagingOrder(changed, twins).map((entry) => ({ ...entry })),
        target,
      );
  }
  if (target.writes === 'none') return { ...result, entries };
  return { ...result, ...(await bookkeep(tx, pipeline, table, problems, entries, mode)), entries };
}

function combine(a: Applied, b: Applied): Applied {
  return {
    synced: a.synced + b.synced,
    parked: a.parked + b.parked,
    warnings: a.warnings + b.warnings,
    entries: [...a.entries, ...b.entries],
    changes: [...a.changes, ...b.changes],
  };
}

/**
 * Writes a batch's clean rows, problems and marks in one transaction. If MySQL refuses a value, the batch
 * is split until that row is found and parked. Any other error is an outage: it is thrown and parks nothing.
 */
export async function applyBatch(
  db: Database,
  pipeline: Pipeline,
  candidates: Candidate[],
  mode: Mode,
): Promise<Applied> {
  if (candidates.length === 0) return { synced: 0, parked: 0, warnings: 0, entries: [], changes: [] };
  const attempt = (rejection?: Problem): Promise<Applied> =>
    db.transaction((tx) => applyOnce(db, tx, pipeline, candidates, mode, rejection), {
      readOnly: mode.writes === 'none',
    });
  const alone = candidates.length === 1;
  for (let tries = 1; ; tries++) {
    try {
      return await attempt();
    } catch (error) {
      // A lone row can lose a race once for each table, so it gets more tries before it is blamed.
      if (isConflict(error) && tries < (alone ? 6 : 2)) {
        await sleep(Math.random() * 10 * tries);
        continue;
      }
      if (!isConflict(error) && !isBadValue(error) && !(error instanceof TooManyBytes)) throw error;
      if (!alone) {
        const half = candidates.length >> 1;
        const first = await applyBatch(db, pipeline, candidates.slice(0, half), mode);
        return combine(first, await applyBatch(db, pipeline, candidates.slice(half), mode));
      }
      if (isConflict(error) && !breaksKey(error)) throw error;
      const field = /column '([^']+)'/i.exec(error.message)?.[1] ?? 'row';
      const fix = 'Correct the row or the table, then run `landfall problems retry`.';
      return attempt({ field, cause: 'refused', message: `${error.message} ${fix}` });
    }
  }
}

/** Ends a run in which the sink was shown every row, with the same `mode.memory` throughout. */
export function finishRun(db: Database, pipeline: Pipeline, mode: Mode): Promise<Change[]> {
  const finish = async (tx: Transaction): Promise<Change[]> => {
    const target = targetOf(db, tx, pipeline, mode);
    await pipeline.sink.finish?.(target);
    return target.changes ?? [];
  };
  return db.transaction(finish, { readOnly: mode.writes === 'none' });
}
