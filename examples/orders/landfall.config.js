// @ts-check
import { definePipeline, tablesSink } from 'landfall';

/**
 * @typedef {object} Payload
 * @property {boolean} [test] Set on the orders that a shop places to try its checkout.
 * @property {{ name: string, website?: string }} [shop]
 * @property {string} [country]
 * @property {string} [placedAt] Such as "2026-08-31T12:00:00+02:00".
 * @property {string | null} [note]
 * @property {{ sku: string, quantity?: number, price?: string }[]} [lines]
 */

/** @type {(text: string) => Payload} */
const parse = JSON.parse;

export const orders = definePipeline({
  name: 'orders',
  table: 't_orders',
  identity: ['ref'],

  sink: tablesSink({
    shops: { key: ['name'], columns: ['website'] },
    countries: { lookup: ['code'] },
    orders: {
      key: ['ref'],
      own: true,
      columns: ['placed_at', 'note'],
      references: { shop_id: 'shops', country_id: 'countries' },
    },
    order_lines: {
      key: ['order_id', 'sku'],
      columns: ['quantity', 'price'],
      references: { order_id: 'orders' },
      replace: true,
    },
  }),

  /** @param {{ ref: string | null, payload: string | null }} row */
  transform(row, notes) {
    const ref = row.ref?.trim() || notes.reject('ref', 'missing', 'The row has no ref. Set one.');
    const { test, shop, country, placedAt, note, lines } = parse(row.payload ?? '{}');
    if (test) return null;
    // What is undefined is left alone, so a payload without a note or without lines erases neither.
    return {
      shops: shop && { name: shop.name, website: shop.website },
      countries: country ? { code: country } : null,
      orders: { ref, placed_at: placedAt, note },
      order_lines: lines?.map(({ sku, quantity = 1, price }) => ({ sku, quantity, price })),
    };
  },
});

/** @type {import('landfall').Config} */
export default { pipelines: [orders] };
