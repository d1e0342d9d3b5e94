import { messageOf } from '../common/errors.js';
import { formatCount } from '../common/text.js';
import type { Table } from '../mysql/catalog.js';
import { idOf, keyOf, type Id, type Row } from '../mysql/rows.js';
import type { Session } from '../mysql/session.js';
import { revisits, type Candidate, type Entry, type Mode } from './batch.js';
import { MAX_ROW_BYTES } from './limits.js';
import { isPending, type Item, type Notes, type Pipeline, type Problem } from './pipeline.js';
import { readStaging } from './staging.js';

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

class Rejection extends Error {
  constructor(readonly problem: Problem) {
    super(problem.message);
  }
}

/** Runs the transform. What it rejects or throws becomes the item's rejection. */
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
    item.rejection =
      error instanceof Rejection
        ? error.problem
        : { field: 'row', cause: 'transform-failed', message: `The transform threw: ${messageOf(error)}` };
  }
  return item;
}
