// The cron job that Landfall replaces: one row at a time, each statement its own commit.
import type { Connection } from 'mysql2/promise';
import { eachRound, type Bench, type Scenario } from '../support/bench.js';
import { now, perSecond } from '../support/measure.js';
import { show } from '../support/report.js';
import { createSite } from '../support/site.js';
import { JOBS, PARENT_KEY, PRODUCT_KEY, RANKINGS, type Workload } from '../support/workloads.js';

type Query = (sql: string, ...values: unknown[]) => Promise<any>;

async function pollRankings(query: Query) {
  const rows = await query(
    `SELECT *, ${PARENT_KEY} AS parent_key, ${PRODUCT_KEY} AS product_key FROM t_category_rankings s WHERE status = 0`,
  );
  for (const row of rows) {
    const { mall_id, crawl_created_at, ranking, price, shop_name, image, product_url, shop_url } = row;
    const category = {
      mall_id,
      crawl_created_at,
      mall_category_id: row.category_id,
      mall_category_name: row.category_name,
    };
    // A category that is up to date is not written, and costs no commit.
    const [known] = await query('SELECT * FROM category_rankings WHERE unique_key = ?', row.parent_key);
    const id =
      known?.id ??
      (await query('INSERT INTO category_rankings SET ?', { ...category, unique_key: row.parent_key }))
        .insertId;
    if (known && known.crawl_created_at < crawl_created_at)
      await query('UPDATE category_rankings SET ? WHERE id = ?', category, id);
    const details = { product_name: row.title, price, shop_name, image, product_url, shop_url };
    const identity = {
      category_ranking_id: id,
      mall_id,
      mall_product_id: row.product_id,
      ranking,
      crawl_created_at,
    };
    const product = { ...identity, ...details, unique_key: row.product_key };
    await query('INSERT INTO product_category_rankings SET ? ON DUPLICATE KEY UPDATE ?', product, details);
    await query('UPDATE t_category_rankings SET status = 1 WHERE id = ?', row.id);
  }
}

async function pollJobs(query: Query) {
  for (const { id, url, data_payload: payload } of await query(
    'SELECT * FROM scrape_cache WHERE fk_job_id IS NULL',
  )) {
    const [known] = await query('SELECT id FROM companies WHERE company_crawler_name = ?', payload.company);
    const [place] = await query(
      'SELECT id FROM locations WHERE zipcode = ? ORDER BY city = ? DESC, id LIMIT 1',
      payload.url_location.slice(0, 4),
      payload.locations,
    );
    const job = {
      url,
      portal: new URL(url).hostname.split('.').at(-2),
      position: payload.employment_type,
      contract_type: payload.contract_type,
      detailed_location: payload.locations,
      original_salary: payload.salary,
      education: payload.education,
      publication_date: payload.inserted_updated.split('.').reverse().join('-'),
      location_id: place.id,
      company_id:
        known?.id ??
        (await query('INSERT INTO companies SET company_crawler_name = ?', payload.company)).insertId,
    };
    const { insertId } = await query('INSERT INTO jobs SET ?, created_at = NOW(), updated_at = NOW()', job);
    await query('UPDATE scrape_cache SET fk_job_id = ? WHERE id = ?', insertId, id);
  }
}

const through =
  (connection: Connection): Query =>
  async (sql, ...values) =>
    (await connection.query(sql, values))[0];

async function timePoller(bench: Bench, workload: Workload, work: (query: Query) => Promise<void>) {
  const rows = bench.options.sampleRows;
  await using site = await createSite(bench, workload, { kafka: false });
  await site.fill(rows);
  const query = through(await site.connect());
  const startedAt = now();
  await work(query);
  const rate = perSecond(rows, now() - startedAt);
  await site.check();
  return rate;
}

export const poller: Scenario = {
  name: 'poller',
  run: eachRound(async (bench) =>
    bench.record('poller', {
      rankings: await timePoller(bench, RANKINGS, pollRankings),
      jobs: await timePoller(bench, JOBS, pollJobs),
    }),
  ),
  lines: () =>
    Object.entries({ rankings: 'drain.rate', jobs: 'jobs.rate' }).map(([kind, figure]) => ({
      measure: `Draining ${kind}`,
      figure,
      unit: 'rows/s',
      beside: ['a row-at-a-time poller', `poller.${kind}`],
      target: { atLeast: 20 },
    })),
  method: ({ sampleRows }) =>
    `${show(sampleRows)} rows of each kind on one connection with autocommit: look up the parents, insert those missing, write the row, mark it.`,
};
