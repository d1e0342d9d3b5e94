import type { Row } from '../../mysql/rows.js';
import type { Sink } from '../../engine/pipeline.js';
import { fit } from '../../sinks/fit.js';
import { upsert } from '../../sinks/upsert.js';

export const listingStatusSink: Sink<Row> = {
  tables: ['listing_status'],

  async write(items, target) {
    const table = await target.table('listing_status');
    const writes = items
      .map((item) => ({ item, values: fit(table, item.value, ['url'], item) }))
      .filter(({ item }) => !item.rejection);
    await upsert(target, { table, key: ['url'], own: true }, writes);
  },
};
