// Run it with `node --test`. It needs neither MySQL nor Kafka.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { testTransform } from 'landfall';
import { orders } from './landfall.config.js';

/** @param {object} payload */
const transform = (payload, ref = 'A-1') => testTransform(orders, { ref, payload: JSON.stringify(payload) });

await test('an order gives its shop, its country and its lines', () => {
  const { rows, warnings } = transform({
    shop: { name: 'Teehaus' },
    country: 'AT',
    lines: [{ sku: 'matcha' }],
  });
  assert.deepEqual(rows, {
    shops: { name: 'Teehaus' },
    countries: { code: 'AT' },
    orders: { ref: 'A-1' },
    order_lines: [{ sku: 'matcha', quantity: 1 }],
  });
  assert.deepEqual(warnings, []);
});

await test('a test order is skipped', () => {
  assert.equal(transform({ test: true }).skipped, true);
});

await test('an order without a ref is parked, and so is one with a line that has no sku', () => {
  assert.equal(transform({}, ' ').rejection?.field, 'ref');
  assert.equal(transform({ lines: [{ quantity: 2 }] }).rejection?.field, 'order_lines.sku');
});
