import { describe, expect, it } from 'vitest';
import { cleanContent } from '../support/clean-tables.js';
import type { TestDeployment } from '../support/deployment.js';
import { deploy } from '../support/fixture.js';
import { hasRealData, REAL_TABLES, realLegacySchema, realRows } from '../support/real-data.js';

async function load(t: TestDeployment) {
  for (const table of REAL_TABLES) await t.insert(table, realRows(table));
}

const PARKED = "landfall_problems WHERE kind = 'parked'";

describe.skipIf(!hasRealData)('real listings and rankings', () => {
  it('give the same tables through the stream as through the reconciler', async () => {
    await using streamed = await deploy();
    await using swept = await deploy({ kafka: false });
    await streamed.run();
    await Promise.all([load(streamed), load(swept)]);
    await Promise.all([streamed.drained(), swept.reconcile()]);

    const content = await cleanContent(streamed.db, streamed.name);
    expect(content.jobs).toHaveLength(1023);
    expect(content.categoryProducts).toHaveLength(1740);
    expect(content.searchProducts).toHaveLength(503);
    expect([await streamed.count(PARKED), await swept.count(PARKED)]).toEqual([32, 32]);
    expect(await streamed.count("landfall_problems WHERE cause IN ('clipped', 'merged')")).toBe(0);
    expect(await cleanContent(swept.db, swept.name)).toEqual(content);
  });

  it("go into an adopter's own tables, with clipped values reported", async () => {
    await using t = await deploy({ sql: realLegacySchema() });
    // The adopter's staging columns are narrow too, and its crawler's session clips what is too long for them.
    const crawler = await t.connect();
    await crawler.query("SET sql_mode = ''");
    await t.run();
    for (const table of REAL_TABLES) await t.insert(table, realRows(table), crawler);
    await t.drained();

    expect([await t.count('jobs'), await t.count('product_category_rankings')]).toEqual([1023, 1740]);
    expect([await t.count('product_search_query_rankings'), await t.count(PARKED)]).toEqual([503, 32]);
    const long = realRows('scrape_cache').filter(
      (row) => [...(row.data_payload.employment_type ?? '').trim()].length > 45,
    );
    expect(await t.count("landfall_problems WHERE cause = 'clipped' AND field = 'jobs.position'")).toBe(
      long.length,
    );
  });
});
