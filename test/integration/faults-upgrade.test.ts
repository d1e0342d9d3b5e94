import { copyFileSync, mkdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { packageFile } from '../../src/common/package-file.js';
import { spawnLandfall } from '../support/deployment.js';
import { CLEAN, consumed, STAGING } from '../support/faults.js';
import { deploy } from '../support/fixture.js';
import { published } from '../support/published.js';
import { releaseOne } from '../support/release-1.js';
import { categoryRow, listing, many } from '../support/rows.js';
import { until } from '../support/until.js';

it(
  'takes over from release 1, with its config file, parked rows and a backlog waiting',
  { timeout: 300_000 },
  async () => {
    const old = await releaseOne();
    const sql = readFileSync(join(old, 'examples/reviews/tables.sql'), 'utf8');
    await using t = await deploy({
      sql,
      migrate: false,
      env: { LANDFALL_PIPELINES: 'jobs,category-rankings' },
    });
    const env = {
      ...t.env,
      LANDFALL_PIPELINES: 'jobs,category-rankings,reviews',
      LANDFALL_CONFIG: 'landfall.config.mjs',
    };
    copyFileSync(join(old, 'examples/reviews/landfall.config.js'), join(t.dir, env.LANDFALL_CONFIG));
    mkdirSync(join(t.dir, 'node_modules'));
    let root = '';
    const install = (folder: string) => {
      rmSync(join(t.dir, 'node_modules/landfall'), { force: true });
      symlinkSync((root = folder), join(t.dir, 'node_modules/landfall'));
    };
    const succeed = async (...args: string[]) => {
      const { code, stdout, stderr } = await spawnLandfall(args, env, t.dir, root).exited;
      expect(code, stdout + stderr).toBe(0);
      return stdout;
    };
    const whileRunning = async (only: string, work: () => Promise<unknown>) => {
      const service = spawnLandfall(['run', '--only', only], env, t.dir, root);
      await service
        .ready()
        .then(work)
        .finally(() => service.stop());
    };
    const jobs = (title: string, count: number) =>
      t.insert(
        'scrape_cache',
        many(count, (n) => listing(n, { employment_type: title })),
      );
    const review = (stars: string) => t.insert('t_reviews', [{ shop: 'Teehaus', review_id: 'a', stars }]);
    const readerCaughtUp = async () => {
      const [{ now }] = (await t.db.rows<any>('SELECT NOW(6) AS now')) as [any];
      await until(() => t.count(`landfall_checkpoint WHERE read_at > '${now}'`), 'the reader to catch up');
    };

    install(old);
    await succeed('migrate');
    await t.db.run(`ALTER TABLE ${CLEAN} ADD CONSTRAINT cheap CHECK (price < 100)`);
    await whileRunning('reader,processors', async () => {
      await jobs('first', 30);
      await review('1');
      await t.insert(STAGING, [
        categoryRow(1, { price: 1 }),
        categoryRow(2, { price: 200 }),
        categoryRow(3, { price: 300 }),
      ]);
      await t.drained();
      await t.db.run(`DELETE FROM ${STAGING} WHERE id = 3`);
    });
    // A backlog in the topics, across a TRUNCATE that release 1 kept no record of, and with ids the other way round.
    await whileRunning('reader', async () => {
      await t.db.run('DELETE FROM scrape_cache');
      await jobs('second', 20);
      await t.db.run('TRUNCATE scrape_cache');
      await jobs('third', 10);
      await t.db.run('DELETE FROM scrape_cache');
      await readerCaughtUp();
    });
    // One in the outbox, and one in the binlog.
    await t.insert(STAGING, [categoryRow(4, { price: 4 })]);
    await succeed('reconcile', 'category-rankings');
    await review('5');
    await t.insert(STAGING, [categoryRow(1, { price: 5 })]);

    install(packageFile(''));
    await succeed('migrate');
    await t.db.run(`ALTER TABLE ${CLEAN} DROP CHECK cheap`);
    await succeed('problems', 'retry');
    await whileRunning('reader,processors', async () => {
      await published(t);
      for (const pipeline of ['jobs', 'category-rankings']) await consumed(t, pipeline);
      await until(async () => (await t.count('t_reviews WHERE status = 0')) === 0, 'the reviews');
    });
    const expectUpgraded = async (database: string) => {
      const column = async (select: string) =>
        (await t.db.rows(select)).map((row) => Object.values(row).join());
      expect(
        await column(`SELECT position, COUNT(*), MAX(url) FROM ${database}.jobs GROUP BY 1 ORDER BY 1`),
      ).toEqual([
        `first,10,${listing(30).url}`,
        `second,10,${listing(20).url}`,
        `third,10,${listing(9).url}`,
      ]);
      expect(await column(`SELECT price FROM ${database}.${CLEAN} ORDER BY mall_product_id`)).toEqual([
        '5',
        '200',
        '300',
        '4',
      ]);
      expect(await column(`SELECT stars FROM ${database}.reviews`)).toEqual(['5']);
    };
    await expectUpgraded(t.name);
    await succeed('verify');
    await succeed('replay');
    await expectUpgraded(t.name);
    try {
      await succeed('replay', '--into', `${t.name}_copy`);
      await expectUpgraded(`${t.name}_copy`);
    } finally {
      await t.db.run(`DROP DATABASE IF EXISTS ${t.name}_copy`);
    }
  },
);
