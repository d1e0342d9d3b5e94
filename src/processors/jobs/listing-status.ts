import type { Row } from '../../mysql/rows.js';
import type { Notes, Pipeline } from '../../engine/pipeline.js';
import type { TablesResult } from '../../sinks/tables/options.js';
import { tablesSink } from '../../sinks/tables/sink.js';
import { text } from '../values.js';

const TABLES = { listing_status: { key: ['url'], columns: ['removed_at'] } } as const;

function readStatus(row: Row, notes: Notes): TablesResult<typeof TABLES> {
  const url = text(row.url);
  if (url === null) notes.reject('url', 'missing', "The row has no url. Set it to the listing's.");
  return { listing_status: { url, removed_at: row.removed_at ?? null } };
}

export function listingStatusPipeline(database: string): Pipeline<TablesResult<typeof TABLES>> {
  return {
    name: 'listing-status',
    table: 't_listing_status',
    database,
    mark: { column: 'status', pending: 0, done: 1 },
    identity: ['url'],
    partitionBy: ['url'],
    transform: readStatus,
    sink: tablesSink(TABLES),
    about: { table: 'jobs', key: { url: 'url' } },
    reconcileIntervalMs: 30_000,
  };
}
