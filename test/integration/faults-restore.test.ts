import { expect, inject, it } from 'vitest';
import { cleanContent } from '../support/clean-tables.js';
import { createDeployment } from '../support/deployment.js';
import { CLEAN, consumed, RANKINGS_ONLY, STAGING } from '../support/faults.js';
import { deploy } from '../support/fixture.js';
import { published } from '../support/published.js';
import { categoryRow, listing, many, searchRow } from '../support/rows.js';
import { startMysql } from '../support/servers.js';
import { until } from '../support/until.js';

it('brings a lost database back on a second, empty server, and leaves a service that can start', async () => {
  const [starting, lost] = [startMysql(), await deploy()];
  await using server = await starting;
  await using old = lost;
  const service = await old.run();
  await old.insert('locations', [{ id: 7, zipcode: '1070', city: 'Wine' }]);
  await old.db.run("UPDATE locations SET city = 'Wien'");
  await old.insert(
    'scrape_cache',
    many(20, (n) => listing(n, { url_location: 1070 })),
  );
  await old.insert('t_sq_rankings', [searchRow(1), searchRow(2, { product_id: null })]);
  await old.insert(
    STAGING,
    many(30, (n) => categoryRow(n, { price: 1 })),
  );
  await old.drained();
  // The ids start again, so that the newer rows of products 21 to 30 have the lower ids.
  await old.db.run(`TRUNCATE ${STAGING}`);
  await old.insert(
    STAGING,
    many(10, (n) => categoryRow(n, { price: 2 }), 21),
  );
  await old.db.run('DELETE FROM scrape_cache WHERE id <= 10');
  await old.drained();
  await published(old);
  await service.stop();
  const expected = await cleanContent(old.db, old.name);
  expect(expected.jobs[0]).toMatchObject({ city: 'Wien' });

  await using t = await createDeployment(
    { mysqlUrl: server.url, kafkaBrokers: inject('kafkaBrokers') },
    { name: old.name, migrate: false },
  );
  await (await t.connect(null)).query(`DROP DATABASE ${t.name}`);
  const killed = t.start(['restore']);
  await until(() => t.count('jobs'), 'the first jobs');
  await killed.stop('SIGKILL');
  const { code, stdout, stderr } = await t.cli(['restore']);
  expect(code, stdout + stderr).toBe(0);
  expect(stdout).toMatch(/1 staging row cannot be stored[^]*cannot come back/);
  expect(await cleanContent(t.db, t.name)).toEqual(expected);
  expect(
    await t.count('scrape_cache s JOIN jobs j ON j.id = s.fk_job_id AND j.url = s.url AND j.location_id = 7'),
  ).toBe(20);
  expect(
    await t.db.rows(`SELECT price, status, COUNT(*) AS n FROM ${STAGING} GROUP BY 1, 2 ORDER BY 1`),
  ).toEqual([
    { price: 1, status: 1, n: 20 },
    { price: 2, status: 1, n: 10 },
  ]);

  await t.run();
  await t.insert(STAGING, [categoryRow(30, { price: 3 })]);
  await t.drained();
  await published(t);
  await consumed(t, 'category-rankings');
  for (const command of ['verify', 'restore', 'verify'])
    expect(await t.cli([command]), command).toMatchObject({ code: 0 });
  expect(await t.db.rows(`SELECT SUM(price) AS total FROM ${CLEAN}`)).toEqual([{ total: 20 + 2 * 9 + 3 }]);
  expect(await t.count(STAGING)).toBe(31);
});

it('is what status advises for a dropped database, and keeps the rows that have arrived since', async () => {
  await using t = await deploy({ env: RANKINGS_ONLY });
  const stream = async (rows: object[]) => {
    const service = await t.run();
    await t.insert(STAGING, rows);
    await t.drained();
    await published(t);
    await consumed(t, 'category-rankings');
    return service;
  };
  await (await stream(many(40, (n) => categoryRow(n, { price: 1 })))).stop();
  await (await t.connect(null)).query(`DROP DATABASE ${t.name}`);
  await t.cli(['migrate']);
  // It takes id 1 again, though its older row had id 40.
  await stream([categoryRow(40, { price: 2 })]);
  expect(await t.cli(['status'])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('landfall restore'),
  });

  expect(await t.cli(['restore'])).toMatchObject({ code: 0 });
  expect(await t.db.rows(`SELECT COUNT(*) AS n, SUM(price) AS total FROM ${CLEAN}`)).toEqual([
    { n: 40, total: 41 },
  ]);
  expect(await t.count(STAGING)).toBe(40);
  expect(await t.cli(['verify'])).toMatchObject({ code: 0 });
});
