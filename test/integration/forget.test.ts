import { copyFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { packageFile } from '../../src/common/package-file.js';
import { LISTINGS, listing as item } from '../support/apify-deployment.js';
import { deployStages } from '../support/apify-fixture.js';
import type { TestDeployment } from '../support/deployment.js';
import { asOperator, topicFor } from '../support/faults.js';
import { deploy } from '../support/fixture.js';
import { withProducer } from '../support/operator.js';
import { deployOrders, ordersIn } from '../support/orders.js';
import { published } from '../support/published.js';
import { addArchive, report, sync } from '../support/retention.js';
import { categoryRow, listing, many } from '../support/rows.js';
import { search } from '../support/search.js';

// Placeholder names, as Austrian forms use them.
const NAME = 'Tischlerei Musterfrau';
const BY_NAME = `data_payload.company=${NAME}`;
const JOBS = { env: { LANDFALL_PIPELINES: 'jobs' } };

async function forget(t: TestDeployment, pipeline: string, where: string, ...more: string[]) {
  const { code, stdout, stderr } = await t.cli(['forget', pipeline, '--where', where, '--json', ...more]);
  expect(stdout, stderr).not.toBe('');
  return { code, ...JSON.parse(stdout) };
}

const column = async (t: TestDeployment, sql: string) =>
  (await t.db.rows(sql)).map((row) => Object.values(row)[0]);

const edit = (t: TestDeployment, id: number, payload: object) =>
  t.db.run('UPDATE scrape_cache SET data_payload = ?, fk_job_id = NULL WHERE id = ?', [
    JSON.stringify(payload),
    id,
  ]);

it('keeps what a row has without the name, when the name was edited out of it', async () => {
  await using t = await deploy(JOBS);
  addArchive(t);
  const service = await t.run();
  await t.insert('scrape_cache', [
    listing(1, { company: NAME, salary: 'Fragen Sie Frau Musterfrau' }),
    listing(2, { company: 'Earlier GmbH', education: 'Matura' }),
  ]);
  await t.drained();
  await edit(t, 1, { employment_type: 'Edited' });
  await edit(t, 2, { company: NAME, education: 'bei Musterfrau' });
  await t.drained();
  await edit(t, 2, { employment_type: 'Edited too' });
  await t.drained();
  await published(t);
  expect(
    await t.count('jobs j JOIN companies c ON c.id = company_id WHERE company_crawler_name LIKE "%Muster%"'),
  ).toBe(2);

  const result = await forget(t, 'jobs', BY_NAME, '--yes');
  expect(result).toMatchObject({ code: 0, erased: { companies: 1 }, rewritten: { jobs: 2 } });
  const JOBS_NOW = `SELECT j.id, position, original_salary AS salary, education, company_crawler_name AS company
    FROM jobs j LEFT JOIN companies c ON c.id = company_id ORDER BY j.id`;
  const expected = [
    { id: 1, position: 'Edited', salary: null, education: null, company: null },
    { id: 2, position: 'Edited too', salary: null, education: 'Matura', company: 'Earlier GmbH' },
  ];
  expect(await t.db.rows(JOBS_NOW)).toEqual(expected);
  await service.stop();
  expect(await search(t, /musterfrau/i)).toEqual([]);
  expect((await t.cli(['replay', 'jobs'])).code).toBe(0);
  expect(await t.db.rows(JOBS_NOW)).toEqual(expected);
});

it('without an archive, names the topic, and keeps its events out of every rebuild and later crawl', async () => {
  await using t = await deploy(JOBS);
  await sync(
    t,
    [listing(1, { company: 'Earlier GmbH' }), listing(2), listing(3, { company: NAME })],
    'scrape_cache',
  );
  const service = await t.run();
  await edit(t, 1, { company: NAME });
  await t.drained();
  // One of them is deleted by hand first, which alone would not last.
  await t.db.run('DELETE FROM scrape_cache WHERE id = 3');
  await t.db.run("DELETE FROM jobs WHERE url LIKE '%/3'");

  const { code, stdout } = await t.cli(['forget', 'jobs', '--where', BY_NAME, '--yes']);
  expect(code).toBe(0);
  expect(stdout).toMatch(
    /cannot reach:\n.*scrape_cache, which holds 3 matching events.*LANDFALL_ARCHIVE_DIR[^]*binlogs[^]*Apify[^]*other consumers/,
  );

  // A later crawl brings the name under a new url, and a forgotten url without the name.
  await t.insert('scrape_cache', [
    listing(4, { company: ' TISCHLEREI  musterfrau', salary: 'a later crawl' }),
    listing(1),
    listing(5),
  ]);
  await t.reconcile();
  await published(t);
  await service.stop();
  expect(await search(t, /a later crawl/)).toEqual([]);
  for (const command of [['replay', 'jobs'], ['problems', 'retry'], ['verify']])
    expect((await t.cli(command)).code).toBe(0);
  expect(await column(t, 'SELECT RIGHT(url, 1) FROM jobs ORDER BY 1')).toEqual(['2', '5']);
  expect(await search(t, /musterfrau|earlier/i)).toEqual(['topic scrape_cache']);
  await using copy = await deploy({ migrate: false, kafka: false });
  expect((await t.cli(['replay', 'jobs', '--into', copy.name])).code).toBe(0);
  expect(await copy.count('jobs')).toBe(2);

  // A mistake can be taken back as far as the topic still has the events.
  expect(await forget(t, 'jobs', BY_NAME, '--lift', '--yes')).toMatchObject({ code: 0, dryRun: false });
  for (const command of [['migrate'], ['replay', 'jobs']]) expect((await t.cli(command)).code).toBe(0);
  expect(await column(t, 'SELECT RIGHT(url, 1) FROM jobs ORDER BY 1')).toEqual(['1', '2', '3', '5']);
});

it('erases children, and what an earlier transform wrote, and leaves a parent that others have', async () => {
  await using t = await deployOrders({ kafka: true });
  addArchive(t);
  const order = (ref: string, buyer: string, shop: string) => ({
    ref,
    payload: {
      buyers: [{ name: buyer }],
      note: `for ${buyer}`,
      shop: { name: shop },
      lines: [{ sku: 'tea' }, { sku: 'cup' }],
    },
  });
  await sync(
    t,
    [
      order('A', 'Musterfrau', 'Shared'),
      order('B', 'Musterfrau', 'Only hers'),
      order('C', 'Other', 'Shared'),
    ],
    't_orders',
  );
  // The transform is changed, so that it no longer leads to the rows that it wrote.
  const config = join(t.dir, 'changed.config.mjs');
  writeFileSync(
    config,
    `import { orders } from ${JSON.stringify(packageFile('examples/orders/landfall.config.js'))};
     export default { pipelines: [{ ...orders, transform: (row, notes) => orders.transform({ ...row, ref: 'new ' + row.ref }, notes) }] };`,
  );
  Object.assign(t.env, { LANDFALL_CONFIG: config });
  await t.db.run(
    'CREATE TABLE invoices (order_id BIGINT UNSIGNED, FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE)',
  );
  await t.db.run("INSERT INTO invoices SELECT id FROM orders WHERE ref = 'B'");

  const where = 'payload.buyers.name=Musterfrau';
  const first = await forget(t, 'orders', where, '--yes');
  expect(first).toMatchObject({
    code: 1,
    erased: { t_orders: 2, orders: 1, order_lines: 4 },
    shared: { shops: 1 },
  });
  expect(first.notErased[0]).toMatch(/1 row of orders .* other rows refer to/);
  expect(await t.count('invoices')).toBe(1);

  // By now no staging row or event leads to that order.
  await t.db.run('DELETE FROM invoices');
  expect(await forget(t, 'orders', where, '--yes')).toMatchObject({
    code: 0,
    erased: { orders: 1, shops: 1 },
  });
  expect(await ordersIn(t)).toEqual({
    C: { note: 'for Other', shop: 'Shared', country: null, lines: 'cup×1,tea×1' },
  });
  expect(await search(t, /musterfrau|only hers/i)).toEqual([]);
});

it('says what a group or a damaged file keeps it from erasing, and erases it the next time', async () => {
  await using t = await deploy({
    env: { LANDFALL_PIPELINES: 'category-rankings', LANDFALL_KAFKA_PARTITIONS: '1' },
  });
  const archive = addArchive(t);
  const row = (n: number) => categoryRow(n, { shop_name: n % 5 ? 'Other' : 'Musterfrau' });
  await sync(t, many(10, row));
  await report(t, 'archive --older-than 1ms --yes');
  const topic = topicFor(t);
  await withProducer(t.settings.kafka!, (producer) =>
    producer.send({ topic, messages: [{ value: 'note on Musterfrau' }] }),
  );
  await sync(t, many(10, row, 11));
  await asOperator(t, (admin) =>
    admin.setOffsets({ groupId: `${t.name}-audit`, topic, partitions: [{ partition: 0, offset: '12' }] }),
  );
  const [file] = archive.files() as [string];
  copyFileSync(file, join(t.dir, 'backup'));
  writeFileSync(file, 'damaged');

  const first = await forget(t, 'category-rankings', 'shop_name=musterfrau', '--yes');
  expect(first.code).toBe(1);
  expect(first.notErased).toEqual([
    expect.stringMatching(/-audit" has yet to read/),
    expect.stringContaining(file),
  ]);
  expect(await t.count('product_category_rankings')).toBe(16);

  copyFileSync(join(t.dir, 'backup'), file);
  const second = await forget(
    t,
    'category-rankings',
    'shop_name=musterfrau',
    '--yes',
    '--ignore-group',
    `${t.name}-audit`,
  );
  expect(second).toMatchObject({ code: 0, topics: [{ erased: 4, left: 0 }] });
  expect(await search(t, /musterfrau/i)).toEqual([]);
  await t.db.run('DELETE FROM product_category_rankings');
  await t.db.run('DELETE FROM t_category_rankings');
  expect(await report(t, 'replay category-rankings')).toMatchObject({ code: 0 });
  expect(await t.count('product_category_rankings')).toBe(16);
});

it('keeps a scrape from staging a forgotten listing, by the list that an archive holds', async () => {
  await using t = await deployStages({ kafka: true });
  const { dir } = addArchive(t);
  copyFileSync(packageFile('test/frozen/v2/forgotten.json'), join(dir, `${t.name}.forgotten.json`));
  expect((await t.cli(['migrate'])).code).toBe(0);
  rmSync(dir, { recursive: true });
  t.apify.actors[LISTINGS] = () => ({ items: [item(1), item(2, { company: NAME }), item(3)] });
  expect(await t.stage('scrape-full')).toMatchObject([
    { status: 'succeeded', items_stored: 1, items_unreadable: 0 },
  ]);
  expect(await column(t, 'SELECT RIGHT(url, 1) FROM landfall_listings')).toEqual(['1']);
});

it('refuses conditions that it cannot follow, and says so when nothing matches', async () => {
  await using t = await deploy(JOBS);
  for (const [where, message] of [
    [['company'], /needs a column and a value/],
    [['url= '], /needs a column and a value/],
    [['company=x'], /no column "company". It has: id, url/],
    [['id=5'], /id says nothing of what a row holds/],
    [['scraped_at.day=1'], /holds no JSON/],
    [['url=a', 'URL=b'], /once for each value of url/],
  ] as const) {
    const { code, stderr } = await t.cli([
      'forget',
      'jobs',
      '--yes',
      ...where.flatMap((one) => ['--where', one]),
    ]);
    expect([code, stderr]).toEqual([2, expect.stringMatching(message)]);
  }
  expect((await t.cli(['forget', 'jobs', '--where', BY_NAME])).stdout).toMatch(
    /^Nothing matches[^]*add --yes/,
  );
  expect(await t.count('landfall_forgotten')).toBe(0);
});
