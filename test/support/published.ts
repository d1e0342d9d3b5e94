import { loadCheckpoint } from '../../src/cdc/checkpoint.js';
import type { TestDeployment } from './deployment.js';
import { until } from './until.js';

/** Waits until a running reader has published everything committed so far, snapshots and outbox included. */
export async function published(t: TestDeployment) {
  const now = Date.now();
  await until(async () => {
    const read = (await loadCheckpoint(t.db, t.name))!.readAt > now;
    return read && (await t.count('landfall_snapshots')) + (await t.count('landfall_outbox')) === 0;
  }, 'the reader to catch up');
}

export async function emptyTables(t: TestDeployment, tables: string[]) {
  const connection = await t.connect();
  await connection.query(
    `SET foreign_key_checks = 0; ${tables.map((table) => `TRUNCATE ${table};`).join('')}`,
  );
}

export const STAGING_TABLES = ['scrape_cache', 't_category_rankings', 't_sq_rankings'];
export const CLEAN_TABLES = [
  'companies',
  'jobs',
  'category_rankings',
  'product_category_rankings',
  'search_query_rankings',
  'product_search_query_rankings',
];
