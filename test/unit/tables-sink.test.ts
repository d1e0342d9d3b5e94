import { execFileSync } from 'node:child_process';
import { expect, it } from 'vitest';
import { packageFile } from '../../src/common/package-file.js';
import { definePipeline, tablesSink, testTransform } from '../../src/index.js';

const common = { name: 'orders', table: 't_orders', identity: ['ref'] };
const sink = tablesSink({
  order_lines: { key: ['order_id', 'sku'], references: { order_id: 'orders' }, replace: true },
  orders: {
    key: ['ref'],
    columns: ['note'],
    own: true,
    references: { shop_id: 'shops', country_id: 'countries' },
  },
  shops: { key: ['name'] },
  countries: { lookup: ['code'] },
});

it("passes the orders example's own unit test", () => {
  const output = execFileSync(process.execPath, [
    '--test',
    '--test-reporter=tap',
    packageFile('examples/orders/orders.test.js'),
  ]);
  expect(String(output)).toMatch(/# pass 3\n# fail 0/);
});

it('writes parents first, however the tables are listed', () => {
  expect(sink).toMatchObject({ tables: ['shops', 'orders', 'order_lines'], reads: ['countries'] });
});

it.each<[any, RegExp]>([
  [{ a: { key: ['k'] }, b: { key: ['k'] } }, /exactly one table must have own: true/],
  [{ a: { keys: ['k'] } }, /a\.key:.*takes \{ key/],
  [{ a: { key: ['k'], references: { b_id: 'b' } } }, /a refers to b, which is none of a/],
  [
    { a: { key: ['k'], own: true, references: { b_id: 'b' } }, b: { key: ['k'], references: { a_id: 'a' } } },
    /a → b → a is a circle/,
  ],
  [{ a: { key: ['k'], own: true }, b: { key: ['k'], replace: true } }, /b has replace: true.*must be to a/],
])('names the mistake in the tables %j', (options, message) => {
  expect(() => tablesSink(options)).toThrow(message);
});

it('gives the rows and warnings, and reads column names in any case', () => {
  const pipeline = definePipeline({
    ...common,
    sink,
    transform(row, notes) {
      notes.warn('note', 'odd', 'It is odd.');
      return { orders: { ref: row.ref! }, shops: null, order_lines: [{ sku: 'a', Quantity: 2 }] };
    },
  });
  expect(testTransform(pipeline, { REF: 'A' })).toEqual({
    rows: { orders: { ref: 'A' }, order_lines: [{ sku: 'a', quantity: 2 }] },
    warnings: [{ field: 'note', cause: 'odd', message: 'It is odd.' }],
    rejection: null,
    skipped: false,
  });
});

it('rejects at run time what the types forbid, and more', () => {
  const pipelines = [
    // @ts-expect-error The own row is missing.
    definePipeline({ ...common, sink, transform: () => ({ shops: { name: 'S' } }) }),
    // @ts-expect-error Its key is missing.
    definePipeline({ ...common, sink, transform: () => ({ orders: { note: 'x' } }) }),
    // @ts-expect-error The own row is a list.
    definePipeline({ ...common, sink, transform: () => ({ orders: [{ ref: 'A' }] }) }),
    // @ts-expect-error It is async.
    definePipeline({ ...common, sink, transform: () => Promise.resolve({ orders: { ref: 'A' } }) }),
    definePipeline({ ...common, sink, transform: () => ({ orders: { ref: 'A', notes: 'x' } }) }),
    definePipeline({ ...common, sink, transform: () => ({ orders: { ref: 'A', shop_id: 1 } }) }),
    definePipeline({ ...common, sink, transform: () => ({ orders: { ref: 'A' }, shops: [{ name: 'S' }] }) }),
  ];
  expect(pipelines.map((pipeline) => testTransform(pipeline, {}).rejection?.message)).toEqual(
    [
      /no row for orders/,
      /no ref/,
      /a list for orders/,
      /Promise/,
      /no column notes.*It takes ref, note/,
      /is a reference/,
      /a list for shops/,
    ].map((message) => expect.stringMatching(message)),
  );
});
