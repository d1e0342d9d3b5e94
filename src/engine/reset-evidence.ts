// The reader records a TRUNCATE when the binlog shows one. Ids also start again where it shows none: with no
// reader running, in a gap, after a failover, or when a crawler reuses ids. That matters only where a lower id
// is seen after a higher one that leads to the same clean row. So that is where the rows are asked.
import type { Table } from '../mysql/catalog.js';
import { compareIds, idOf, type Id } from '../mysql/rows.js';
import type { Session } from '../mysql/session.js';
import { identityOf } from './entries.js';
import { MAX_BATCH_ROWS } from './limits.js';
import type { Pipeline } from './pipeline.js';
import { readStaging } from './staging.js';
import { shortHash, type Version, type VersionOrder } from './versions.js';

/** `high` outranks `low` by its id alone, though `low` was seen later. */
export interface Inversion {
  high: Version;
  low: Version;
}

/** What staging says about the ids now. */
export interface Evidence {
  /** By id, the hash of the identity of the row that has it. */
  identities: Map<Id, number>;
  /** The next AUTO_INCREMENT id. */
  nextId?: Id;
}

/** Of each group of versions, the winner paired with each one that would beat it if the ids had started again. */
export function findInversions(order: VersionOrder, groups: Version[][]): Inversion[] {
  const seenAt = ({ staged, at }: Version): number => (staged ? order.now : at);
  return groups.flatMap((versions) => {
    const high = versions.reduce((a, b) => (order.compare(a, b) > 0 ? a : b));
    if (high.staged) return [];
    return versions
      .filter((low) => compareIds(low.id, high.id) < 0 && seenAt(low) > high.at)
      .filter((low) => order.generationOf(low) === order.generationOf(high))
      .map((low) => ({ high, low }));
  });
}

async function readIdentities(
  session: Session,
  pipeline: Pipeline,
  table: Table,
  ids: Id[],
): Promise<[Id, number][]> {
  const found: [Id, number][] = [];
  for (let at = 0; at < ids.length; at += MAX_BATCH_ROWS) {
    for (const { id, row } of await readStaging(session, table, ids.slice(at, at + MAX_BATCH_ROWS), 'none'))
      found.push([id, shortHash(identityOf(pipeline, row))]);
  }
  return found;
}

export async function readEvidence(
  session: Session,
  pipeline: Pipeline,
  table: Table,
  inversions: Inversion[],
): Promise<Evidence> {
  const ids = [...new Set(inversions.map(({ high }) => high.id))];
  const identities = new Map(await readIdentities(session, pipeline, table, ids));
  if (!table.column('id').extra.includes('auto_increment')) return { identities };
  // information_schema gives a counter that may be a day old.
  const [created] = await session.rows<Record<string, string>>(`SHOW CREATE TABLE ${table.sql}`);
  const next = /^\) ENGINE=\w+ AUTO_INCREMENT=(\d+)/m.exec(created!['Create Table']!)?.[1];
  return { identities, nextId: next === undefined ? undefined : idOf(BigInt(next)) };
}

/** The time by which the ids must have started again, if the evidence shows that they did. */
export function resetShownBy(
  { high, low }: Inversion,
  { identities, nextId }: Evidence,
  { now, watchedSince }: Pick<VersionOrder, 'now' | 'watchedSince'>,
): number | undefined {
  if (identities.get(high.id) === high.identity) return undefined;
  if (low.staged && nextId !== undefined && compareIds(nextId, high.id) <= 0) return now;
  // An edited identity and a commit that overtook another give the next two signs as well.
  // They count only where no earlier batch and no reader can have judged the matter.
  if (low.staged !== 'pending' && high.at >= watchedSince) return undefined;
  if (low.insertedAt !== undefined && low.insertedAt > high.at) return low.insertedAt;
  return low.staged && identities.has(high.id) ? now : undefined;
}
