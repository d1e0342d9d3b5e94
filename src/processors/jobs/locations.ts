import type { Table } from '../../mysql/catalog.js';
import type { Id } from '../../mysql/rows.js';
import type { Problem, Target } from '../../engine/pipeline.js';
import { choosePlace, type Choice, type Whereabouts } from './places/choose.js';
import { PlaceIndex, type PlaceRow } from './places/place-index.js';

export type { Whereabouts };

/** The index of the list that was read last. Its checksum covers all that it was built from. */
let cached: { checksum: string; index: PlaceIndex } | undefined;

/** Names are matched in memory, since no SQL index serves them. Each batch checks that the list is unchanged. */
async function indexOf({ tx }: Target, table: Table): Promise<PlaceIndex> {
  const columns = [
    'id',
    'zipcode',
    'city',
    ...['location', 'municipality'].filter((name) => table.find(name)),
  ];
  const crc = `CRC32(CONCAT_WS('|', ${columns.map((name) => `IFNULL(CAST(${name} AS BINARY), '')`).join()}))`;
  const [now] = await tx.rows<{ checksum: string }>(
    `SELECT CONCAT(COUNT(*), '/', IFNULL(SUM(${crc}), 0)) AS checksum FROM ${table.sql}`,
  );
  if (cached?.checksum === now!.checksum) return cached.index;
  const rows = await tx.rows<PlaceRow & { crc: number }>(
    `SELECT ${columns.join()}, ${crc} AS crc FROM ${table.sql}`,
  );
  const checksum = `${rows.length}/${rows.reduce((sum, row) => sum + row.crc, 0)}`;
  cached = { checksum, index: new PlaceIndex(rows) };
  return cached.index;
}

/** Gives each job's `location_id`. A guess leaves a warning, and so does a place that is not found. */
export async function locate(
  target: Target,
  jobs: { where: Whereabouts; warnings: Problem[] }[],
): Promise<(Id | null)[]> {
  if (jobs.every(({ where }) => where.postcode === null && where.named === null)) return jobs.map(() => null);
  const index = await indexOf(target, await target.table('locations'));
  const choices = new Map<string, Choice>();
  return jobs.map(({ where, warnings }) => {
    const key = `${where.postcode}/${where.named ?? ''}`;
    if (!choices.has(key)) choices.set(key, choosePlace(index, where));
    const { place, doubts } = choices.get(key)!;
    warnings.push(...doubts.map((doubt) => ({ field: 'jobs.location_id', ...doubt })));
    return place?.id ?? null;
  });
}
