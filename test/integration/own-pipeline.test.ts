import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { packageFile } from '../../src/common/package-file.js';
import { definePipeline, parentChildSink, startLandfall } from '../../src/index.js';
import { deploy } from '../support/fixture.js';
import { emptyTables, published } from '../support/published.js';
import { until } from '../support/until.js';

const sql = readFileSync(packageFile('examples/reviews/tables.sql'), 'utf8');
const CONTENT =
  'SELECT name, review_id, stars, body FROM reviews r JOIN shops s ON s.id = r.shop_id ORDER BY review_id';

it('gives the example pipeline streaming, parking, sweeps, verify, replay and lag', async () => {
  const env = { LANDFALL_CONFIG: packageFile('examples/reviews/landfall.config.js') };
  await using t = await deploy({ sql, env });
  const own = { LANDFALL_PIPELINES: 'reviews' };
  const json = async (...args: string[]) => JSON.parse((await t.cli([...args, '--json'], own)).stdout);
  const service = t.start(['run', '--only', 'reader,processors'], own);
  await service.ready();
  await t.insert('t_reviews', [
    { shop: ' Teehaus ', review_id: 'a', stars: '4/5', body: 'Gut' },
    { shop: 'Teehaus', review_id: 'b', stars: 'viele' },
    { shop: null, review_id: 'c' },
    { shop: 'Teehaus', review_id: 'a', stars: '5', body: 'Sehr gut' },
  ]);
  await until(
    async () =>
      (await t.count('t_reviews WHERE status = 1')) === 3 &&
      t.count("landfall_problems WHERE kind = 'parked'"),
    'the reviews',
  );
  await published(t);
  expect((await service.stop()).code).toBe(0);
  const expected = [
    { name: 'Teehaus', review_id: 'a', stars: 5, body: 'Sehr gut' },
    { name: 'Teehaus', review_id: 'b', stars: null, body: null },
  ];
  expect(await t.db.rows(CONTENT)).toEqual(expected);
  expect(await t.count("landfall_problems WHERE pipeline = 'reviews' AND field = 'stars'")).toBe(1);
  expect((await json('status')).pipelines).toMatchObject([{ name: 'reviews' }]);

  await emptyTables(t, ['shops', 'reviews']);
  expect(await json('verify')).toMatchObject({ differences: 3 });
  await json('replay');
  expect(await t.db.rows(CONTENT)).toEqual(expected);
  try {
    await json('replay', '--into', `${t.name}_copy`);
    expect(await t.count(`${t.name}_copy.reviews`)).toBe(2);
  } finally {
    await t.db.run(`DROP DATABASE IF EXISTS ${t.name}_copy`);
  }

  await t.insert('t_reviews', [{ shop: 'Kaffeehaus', review_id: 'd' }]);
  expect(await json('reconcile')).toMatchObject({ pipelines: [{ synced: 1, passedOver: 1 }] });
  expect(await json('verify')).toMatchObject({ ok: true });
});

it('runs inside another program, and parks the row that a transform throws on', async () => {
  await using t = await deploy({ sql, migrate: false });
  const reviews = definePipeline<{ shop: string; review_id: string }, any>({
    name: 'reviews',
    table: 't_reviews',
    identity: ['shop', 'review_id'],
    transform: (row) => ({ parent: { name: row.shop.toUpperCase() }, child: { review_id: row.review_id } }),
    sink: parentChildSink({
      parent: { table: 'shops', key: ['name'] },
      child: { table: 'reviews', parentColumn: 'shop_id', key: ['shop_id', 'review_id'] },
    }),
  });
  const env = { ...t.env, LANDFALL_PIPELINES: 'reviews', LANDFALL_LOG_LEVEL: 'silent' };
  const options = { env, config: { pipelines: [reviews] } };
  await expect(startLandfall(options).ready).rejects.toThrow('landfall migrate');
  expect(() => startLandfall({ env: {} })).toThrow('LANDFALL_MYSQL_URL');

  const landfall = startLandfall({ ...options, migrate: true });
  try {
    await landfall.ready;
    await t.insert('t_reviews', [
      { shop: null, review_id: 'a' },
      { shop: 'Teehaus', review_id: 'b' },
    ]);
    await until(
      async () => (await t.count('reviews')) && t.count("landfall_problems WHERE cause = 'transform-failed'"),
      'both rows',
    );
  } finally {
    await landfall.stop();
  }
  expect(await t.db.rows(CONTENT)).toMatchObject([{ name: 'TEEHAUS', review_id: 'b' }]);
});
