// Decides which version of each row applies: the table's if the row is still there, else the event's copy.
import { isGenerated, type Column, type Table } from '../mysql/catalog.js';
import { canonicalJson, type Id, type Row, type Value } from '../mysql/rows.js';
import type { StagingRow } from '../mysql/select-rows.js';
import type { Candidate, Entry } from './batch.js';
import { identityOf, sameIdentity } from './entries.js';
import { isPending, type Pipeline } from './pipeline.js';
import type { Policy } from './policies.js';
import { shortHash, type Version, type VersionOrder } from './versions.js';

function sameValue({ type }: Column, a: Value, b: Value): boolean {
  if (Buffer.isBuffer(a)) return Buffer.isBuffer(b) && a.equals(b);
  // The events of release 1 spell JSON differently from SELECT.
  if (type !== 'json' || typeof a !== 'string' || typeof b !== 'string') return false;
  try {
    return canonicalJson(a) === canonicalJson(b);
  } catch {
    return false;
  }
}

function sameContent(columns: Column[], a: Row, b: Row): boolean {
  for (const column of columns) {
    const [x = null, y = null] = [a[column.name], b[column.name]];
    if (x !== y && !sameValue(column, x, y)) return false;
  }
  return true;
}

export function copyEntry(pipeline: Pipeline, candidate: Candidate, policy: Policy): Entry {
  const { id, copy, seenAt: at = 0, op, oversizeBytes } = candidate;
  const version: Version = {
    id,
    at,
    identity: shortHash(identityOf(pipeline, copy!)),
    insertedAt: op === 'insert' ? at : undefined,
    // The copy of a parked row may never have been an event.
    unpublished: policy.path === 'retry',
  };
  return { id, row: copy!, state: 'gone', version, oversizeBytes, candidate };
}

/** A row that is in staging. Until an event is found to have its content, its time is the present. */
export function stagedEntry(
  pipeline: Pipeline,
  { id, row, oversizeBytes }: StagingRow,
  order: VersionOrder,
): Entry {
  const state = isPending(pipeline, row) ? 'pending' : 'done';
  const identity = shortHash(identityOf(pipeline, row));
  const version: Version = {
    id,
    at: order.now,
    identity,
    staged: state,
    insertedAt: undefined,
    unpublished: true,
  };
  return { id, row, state, version, oversizeBytes };
}

/** Dates a staged row by an event, so that a replay of that event counts as the very version that was written. */
function dateBy(version: Version, seenAt: number): void {
  version.at = version.unpublished ? seenAt : Math.max(version.at, seenAt);
  version.unpublished = false;
}

export function resolve(
  pipeline: Pipeline,
  table: Table,
  candidates: Candidate[],
  staged: StagingRow[],
  policy: Policy,
  order: VersionOrder,
): Entry[] {
  const live = new Map<Id, Entry>(staged.map((row) => [row.id, stagedEntry(pipeline, row, order)]));
  const mark = table.column(pipeline.mark.column);
  const content = table.columns.filter((column) => column !== mark && !isGenerated(column));
  const { generationStart } = order;
  const copies: Entry[] = [];
  for (const candidate of candidates) {
    const { id, copy, seenAt = 0, op } = candidate;
    const entry = live.get(id);
    const partial = candidate.oversizeBytes ?? entry?.oversizeBytes;
    if (!entry || (copy && !partial && !sameIdentity(pipeline, copy, entry.row))) {
      if (copy) copies.push(copyEntry(pipeline, candidate, policy));
      continue;
    }
    entry.candidate = candidate;
    if (!copy || policy.path === 'retry') continue;
    if (op === 'insert') entry.version.insertedAt = seenAt;
    const isCurrent = partial !== undefined || sameContent(content, copy, entry.row);
    // A replay need not publish an edit: its event is further on, and the row is at least as new as this one.
    if (policy.rows === 'all') dateBy(entry.version, Math.max(seenAt, generationStart));
    else if (isCurrent && seenAt >= generationStart) dateBy(entry.version, seenAt);
    // A later version may leave a column alone, so its value may come from this one.
    if (policy.rows === 'all' && !isCurrent)
      copies.push({ ...copyEntry(pipeline, candidate, policy), state: 'context' });
  }
  return [...copies, ...[...live.values()].filter((entry) => entry.candidate)];
}
