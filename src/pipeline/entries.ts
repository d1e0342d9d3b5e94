import { messageOf } from '../common/errors.js';
import { formatCount } from '../common/text.js';
import type { Table } from '../mysql/catalog.js';
import { compareIds, idOf, keyOf, type Id, type Row } from '../mysql/rows.js';
import type { Session } from '../mysql/session.js';
import { ident, idList, list } from '../mysql/sql.js';
import { revisits, type Candidate, type Entry, type Mode } from './batch.js';
import { MAX_BATCH_ROWS, MAX_ROW_BYTES } from './limits.js';
import { isPending, type Item, type Notes, type Pipeline, type Problem } from './pipeline.js';
import { pendingCondition, readStaging, selectStaging } from './staging.js';

function trimmedKey(pipeline: Pipeline, given: Row, columns: string[]): string {
  const row = pipeline.complete?.(given) ?? given;
  const parts: Row = {};
  for (const name of columns) {
    const value = row[name] ?? null;
    parts[name] = typeof value === 'string' ? value.trim() || null : value;
  }
  return keyOf(parts, columns);
}

export function identityOf(pipeline: Pipeline, row: Row): string {
  return trimmedKey(pipeline, row, pipeline.identity);
}

export function partitionKeyOf(pipeline: Pipeline, row: Row): string {
  return trimmedKey(pipeline, row, pipeline.partitionBy);
}

function agree(a: Row, b: Row, columns: Iterable<string>): boolean {
  for (const name of columns) if ((a[name] ?? null) !== (b[name] ?? null)) return false;
  return true;
}

export function sameIdentity(pipeline: Pipeline, a: Row, b: Row): boolean {
  // Building keys is the slow way, and only `complete` can tell rows with equal columns apart.
  if (!pipeline.complete && agree(a, b, pipeline.identity)) return true;
  return identityOf(pipeline, a) === identityOf(pipeline, b);
}

export function copyEntry(candidate: Candidate): Entry {
  const { id, copy, oversizeBytes } = candidate;
  return { id, row: copy!, state: 'gone', oversizeBytes, candidate };
}

/**
 * Decides which version of each row applies: the table's if the row is still there, else the event's copy.
 * Gives them in the order in which they apply: what is gone, then what is there, by id.
 */
export async function resolve(
  session: Session,
  pipeline: Pipeline,
  table: Table,
  candidates: Candidate[],
  mode: Mode,
): Promise<Entry[]> {
  const ids = [...new Set(candidates.map(({ id }) => id))];
  const live = new Map<Id, Entry>();
  for (const { id, row, oversizeBytes } of await readStaging(session, table, ids, mode.writes !== 'none')) {
    live.set(id, { id, row, oversizeBytes, state: isPending(pipeline, row) ? 'pending' : 'done' });
  }
  const content = table.columns.map(({ name }) => name).filter((name) => name !== pipeline.mark.column);
  const earlier: Entry[] = [];
  for (const candidate of candidates) {
    const { id, copy } = candidate;
    const entry = live.get(id);
    const partial = candidate.oversizeBytes ?? entry?.oversizeBytes;
    if (entry && (!copy || partial || sameIdentity(pipeline, copy, entry.row))) {
      entry.candidate = candidate;
      // NULL never erases, so a value may come from an earlier version of the row.
      if (revisits(mode) && copy && !partial && !agree(copy, entry.row, content)) {
        earlier.push({ id, row: copy, state: 'context', candidate });
      }
    } else if (copy) earlier.push(copyEntry(candidate));
  }
  return [...earlier, ...[...live.values()].filter((entry) => entry.candidate)];
}

/** The done rows that share an identity with one of the entries, and come after it. */
export async function laterTwins(
  session: Session,
  pipeline: Pipeline,
  table: Table,
  entries: Entry[],
): Promise<Entry[]> {
  if (entries.length === 0) return [];
  // Ids may have been reused, so any row that is there outranks one that is gone.
  const after = new Map<string, Id>();
  for (const { id, row, state } of entries) after.set(identityOf(pipeline, row), state === 'gone' ? 0 : id);
  const conditions = pipeline.identity.map((name) => {
    const values = [...new Set(entries.map(({ row }) => row[name] ?? null))];
    return `(${ident(name)} IN (${list(values)})${values.includes(null) ? ` OR ${ident(name)} IS NULL` : ''})`;
  });
  const lowest = [...after.values()].sort(compareIds)[0]!;
  const near = await session.rows(
    `SELECT id, ${pipeline.identity.map(ident).join()} FROM ${table.sql}
     WHERE id > ${idList([lowest])} AND ${conditions.join(' AND ')} AND (${pendingCondition(pipeline.mark)}) IS NOT TRUE`,
  );
  const isLater = (row: Row): boolean => {
    const id = after.get(identityOf(pipeline, row));
    return id !== undefined && compareIds(idOf(row.id), id) > 0;
  };
  // The last ones are enough, since the later wins.
  const ids = near
    .filter(isLater)
    .map((row) => idOf(row.id))
    .sort(compareIds)
    .slice(-MAX_BATCH_ROWS);
  if (ids.length === 0) return [];
  const twins = await selectStaging(session, table, `WHERE id IN (${idList(ids)}) ORDER BY id`, 1);
  return twins.map((twin) => ({ ...twin, state: 'context' }));
}

class Rejection extends Error {
  constructor(readonly problem: Problem) {
    super(problem.message);
  }
}

/** Runs the transform. What it rejects or throws becomes the item's refusal. */
export function itemOf(pipeline: Pipeline, { id, row, state, oversizeBytes }: Entry): Item {
  const item: Item = { stagingId: id, value: undefined, warnings: [] };
  if (pipeline.mark.done === 'id' && state === 'done') item.link = idOf(row[pipeline.mark.column]);
  const notes: Notes = {
    warn: (field, cause, message) => void item.warnings.push({ field, cause, message }),
    reject(field, cause, message) {
      throw new Rejection({ field, cause, message });
    },
  };
  try {
    if (oversizeBytes !== undefined) {
      const limit = `${MAX_ROW_BYTES / 2 ** 20} MiB`;
      notes.reject(
        'row',
        'too-large',
        `The row takes ${formatCount(oversizeBytes)} bytes, and the limit is ${limit}. Make it smaller.`,
      );
    }
    item.value = pipeline.transform(row, notes);
  } catch (error) {
    item.refusal =
      error instanceof Rejection
        ? error.problem
        : { field: 'row', cause: 'transform-failed', message: `The transform threw: ${messageOf(error)}` };
  }
  return item;
}
