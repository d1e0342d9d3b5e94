import type { Row } from '../../mysql/rows.js';
import type { Notes, Pipeline } from '../../engine/pipeline.js';
import { listingStatusSink } from './listing-status-sink.js';
import { text } from '../values.js';

function readStatus(row: Row, notes: Notes): Row {
  const url = text(row.url);
  if (url === null) notes.reject('url', 'missing', "The row has no url. Set it to the listing's.");
  return { url, removed_at: row.removed_at ?? null };
}

export function listingStatusPipeline(database: string): Pipeline<Row> {
  return {
    name: 'listing-status',
    table: 't_listing_status',
    database,
    mark: { column: 'status', pending: 0, done: 1 },
    identity: ['url'],
    partitionBy: ['url'],
    transform: readStatus,
    sink: listingStatusSink,
    reconcileIntervalMs: 30_000,
  };
}
