import { describe, expect, test } from 'vitest';
import { jobUrl, listing, listings, LISTINGS } from '../support/apify-deployment.js';
import { deployStages } from '../support/apify-fixture.js';
import { hasRealData, realRows } from '../support/real-data.js';
import { until } from '../support/until.js';

const ams = (portal: object) => ({ stages: { portals: { ams: portal } } });
const pagesOfTen = ams({ incremental: { pageSize: 10 } });
const REMOVED = 'SELECT url FROM listing_status WHERE removed_at IS NOT NULL ORDER BY url';

describe('scrape incremental', () => {
  test('caches items while the run goes on, and aborts it at the first page that is all cached', async () => {
    await using d = await deployStages({ config: pagesOfTen });
    await d.cache(listings(100));
    // An old listing pinned to the top does not make a cached page.
    const items = [listing(1), ...listings(114)];
    d.apify.actors[LISTINGS] = () => ({ items, perLook: 7, holdAt: 7 });

    const turn = d.stage('scrape-incremental');
    await until(async () => (await d.count('scrape_cache')) === 106, 'the first items');
    expect(d.apify.runs[0]).toMatchObject({ status: 'RUNNING', input: { mode: 'incremental' } });
    delete d.apify.runs[0]!.script.holdAt;

    expect(await turn).toMatchObject([{ status: 'succeeded', items_stored: 14, stop_reason: 'cached' }]);
    // The third page ends at item 30, which arrives with the fifth look. One more comes during the abort.
    expect(d.apify.runs).toMatchObject([{ status: 'ABORTED', produced: 42 }]);
    expect(await d.count('scrape_cache')).toBe(114);
    // Known urls use up no ids.
    expect(await d.column('SELECT MAX(id) FROM scrape_cache')).toEqual([114]);
  });

  test('pages cached by interrupted runs stop nothing until the hole below them is filled', async () => {
    await using d = await deployStages({ config: pagesOfTen });
    await d.cache(listings(100));
    const portal = listings(160);
    for (const [ending, count] of [
      ['FAILED', 20],
      ['TIMED-OUT', 30],
      ['ABORTED', 40],
    ] as const) {
      d.apify.actors[LISTINGS] = () => ({
        items: portal.slice(0, count),
        perLook: 10,
        ending,
        message: 'Blocked',
      });
      const runs = await d.stage('scrape-incremental');
      expect(runs).toMatchObject([{ status: ending.toLowerCase(), note: 'Blocked', items_read: count }]);
      expect(await d.count('scrape_cache')).toBe(100 + count);
    }

    d.apify.actors[LISTINGS] = () => ({ items: portal, perLook: 10 });
    expect(await d.stage('scrape-incremental')).toMatchObject([{ status: 'succeeded', items_read: 80 }]);
    expect(await d.count('scrape_cache')).toBe(160);
    expect(await d.stage('scrape-incremental')).toMatchObject([{ status: 'succeeded', items_read: 20 }]);
  });

  test('a page that the run itself repeats is not a cached page', async () => {
    await using d = await deployStages({ config: pagesOfTen });
    d.apify.actors[LISTINGS] = () => ({ items: [...listings(50, 41), ...listings(50)], perLook: 10 });
    expect(await d.stage('scrape-incremental')).toMatchObject([{ status: 'succeeded', items_stored: 50 }]);
  });

  test('items that cannot be listings are parked, and hold up no others', async () => {
    await using d = await deployStages();
    const deep = JSON.parse(`${'['.repeat(150)}${']'.repeat(150)}`);
    const items = [
      listing(1, { employment_type: "Half \ud83d a pair, \\ud83d, '?' and 🙂" }),
      { error: 'Page 2 failed' },
      { url: `${jobUrl(2)}?${'x'.repeat(800)}` },
      listing(3, { deep }),
      listing(4),
    ];
    d.apify.actors[LISTINGS] = () => ({ items });
    expect(await d.stage('scrape-incremental')).toMatchObject([{ status: 'incomplete', items_stored: 5 }]);
    await d.reconcile();
    expect(await d.column('SELECT position FROM jobs ORDER BY url')).toEqual([
      "Half \ufffd a pair, \\ud83d, '?' and 🙂",
      'Job 4',
    ]);
    const parked = await d.column(
      "SELECT cause FROM landfall_problems WHERE kind = 'parked' ORDER BY row_id",
    );
    expect(parked).toEqual(['missing', 'too-long', 'too-deep']);

    d.apify.actors[LISTINGS] = () => ({
      items: listings(500).map(({ url }) => ({ link: url })),
      perLook: 25,
    });
    const [unreadable] = await d.stage('scrape-incremental');
    expect(unreadable).toMatchObject({
      status: 'failed',
      items_read: 50,
      note: expect.stringContaining('jobs.fields.url'),
    });
  });
});

const BLANK = { '#error': false, '#debug': { url: 'https://jobs.ams.at/search', statusCode: 200 } };

describe('scrape full', () => {
  test('a run that succeeds at its cap marks nothing, though its cost shows only later', async () => {
    await using d = await deployStages({ env: { LANDFALL_APIFY_SETTLE_WAIT: '2s' } });
    await d.cache(listings(380));
    d.apify.actors[LISTINGS] = () => ({
      items: listings(380),
      pricing: 'event',
      usdPerItem: 2 / 320,
      settlesAfterMs: 1900,
    });
    expect(await d.stage('scrape-full')).toMatchObject([
      { status: 'incomplete', items_read: 320, cost_usd: 2, note: expect.stringContaining('cap of $2.00') },
    ]);
    expect(await d.count('t_listing_status')).toBe(0);
  });

  test("an actor's notes on pages without results are no listings, and no fault", async () => {
    await using d = await deployStages();
    await d.cache(listings(10));
    const items = [
      ...Array<object>(25).fill(BLANK),
      ...listings(11, 2).flatMap((item) => [{ ...item, ...BLANK }, BLANK]),
    ];
    d.apify.actors[LISTINGS] = () => ({ items, perLook: 7 });
    expect(await d.stage('scrape-full')).toMatchObject([
      { status: 'succeeded', items_read: 45, items_stored: 1, note: 'Marked 1 of 10 listings removed.' },
    ]);
    expect(await d.count('scrape_cache')).toBe(11);
  });

  test("marks the portal's missing listings removed, deletes nothing, and revives those that return", async () => {
    await using d = await deployStages();
    await d.cache([...listings(10), { url: 'https://www.karriere.at/jobs/1' }]);
    await d.reconcile();
    // A job whose staging row was purged is a listing too.
    await d.db.run('DELETE FROM scrape_cache WHERE url = ?', [jobUrl(1)]);
    d.apify.actors[LISTINGS] = () => ({ items: listings(12, 3), perLook: 4, holdAt: 4 });

    const turn = d.stage('scrape-full');
    await until(() => d.apify.runs[0]?.produced, 'the run');
    await d.cache([listing(99)]);
    delete d.apify.runs[0]!.script.holdAt;
    expect(await turn).toMatchObject([
      { status: 'succeeded', items_stored: 2, note: 'Marked 2 of 10 listings removed.' },
    ]);
    await d.reconcile();
    expect(await d.column(REMOVED)).toEqual([jobUrl(1), jobUrl(2)]);
    expect(await d.count('jobs')).toBe(14);

    await d.stage('enrich-details');
    expect(d.apify.runs[1]!.input.startUrls).toHaveLength(11);

    d.apify.actors[LISTINGS] = () => ({ items: [listing(2)] });
    await d.stage('scrape-incremental');
    await d.reconcile();
    expect(await d.column(REMOVED)).toEqual([jobUrl(1)]);
    expect((await d.cli(['verify'])).code).toBe(0);
  });

  test('only a complete, successful run marks anything', async () => {
    await using d = await deployStages({ config: ams({ full: { input: { maxItems: 19 }, maxUsd: 1 } }) });
    await d.cache(listings(20));
    const items = listings(18);
    for (const [script, status] of [
      [{ items, ending: 'FAILED' }, 'failed'],
      [{ items, ending: 'TIMED-OUT' }, 'timed-out'],
      [{ items, ending: 'ABORTED' }, 'aborted'],
      [{ items: [] }, 'incomplete'],
      [{ items: listings(19) }, 'incomplete'],
      [{ items: [...listings(17), { error: 'Page 2 failed' }] }, 'incomplete'],
      [{ items: [...listings(17), { '#error': true, '#debug': { url: 'page 2' } }] }, 'incomplete'],
      [{ items: [BLANK] }, 'incomplete'],
      [{ items, pricing: 'event', usdPerItem: 0.06 }, 'incomplete'],
      // $0.90 is well under the cap, but pays for no further result.
      [{ items, pricing: 'event', usdPerItem: 0.3 }, 'incomplete'],
      [{ items, pricing: 'result', usdPerItem: 0.06 }, 'incomplete'],
      [{ items, pricing: 'untold', usdPerItem: 0.06 }, 'withheld'],
    ] as const) {
      d.apify.actors[LISTINGS] = () => ({ ...script, items: [...script.items] });
      expect(await d.stage('scrape-full')).toMatchObject([{ status }]);
    }
    expect(await d.count('t_listing_status')).toBe(0);
  });

  test('an implausible share is withheld until someone confirms it, which pays for no run', async () => {
    await using d = await deployStages();
    await d.cache(listings(10));
    // New urls do not make the loss of the old ones look smaller.
    d.apify.actors[LISTINGS] = () => ({ items: listings(100, 5) });
    const withheld = await d.cli(['scrape', 'full']);
    expect(withheld).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/4 of 10 listings.*30%.*--confirm-removals/),
    });
    expect(await d.count('t_listing_status')).toBe(0);

    expect((await d.cli(['scrape', 'full', '--confirm-removals'])).code).toBe(0);
    expect(await d.count('t_listing_status')).toBe(4);
    expect(d.apify.runs).toHaveLength(1);
  });

  test('known urls are skipped, unless asked to requeue those whose payload changed', async () => {
    await using d = await deployStages();
    await d.cache(listings(3));
    await d.reconcile();
    const reordered = { employment_type: 'Job 2', url: jobUrl(2) };
    d.apify.actors[LISTINGS] = () => ({
      items: [listing(3, { employment_type: 'Senior' }), reordered, listing(1)],
    });
    expect(await d.stage('scrape-full')).toMatchObject([{ items_stored: 0 }]);
    expect(await d.stage('scrape-full', { requeueChanged: true })).toMatchObject([{ items_stored: 1 }]);
    expect(await d.column('SELECT url FROM scrape_cache WHERE fk_job_id IS NULL')).toEqual([jobUrl(3)]);
    await d.reconcile();
    expect(await d.column('SELECT position FROM jobs ORDER BY url')).toEqual(['Job 1', 'Job 2', 'Senior']);
  });

  test.runIf(hasRealData)(
    'of real listings scraped twice, exactly the changed ones are requeued',
    async () => {
      const portals = { karriere: { full: { actor: LISTINGS, requeueChanged: true } } };
      await using d = await deployStages({
        config: { stages: { portals } },
        env: { LANDFALL_APIFY_LISTINGS_ACTOR: '' },
      });
      const [first, later] = [realRows('scrape_cache'), realRows('scrape_cache_rescrapes')];
      await d.insert('scrape_cache', first);
      await d.reconcile();
      const now = new Map([...first, ...later].map(({ url, data_payload }) => [url, data_payload]));
      d.apify.actors[LISTINGS] = () => ({
        items: [...now.values()].filter(({ url }) => url.includes('karriere')),
      });
      expect(await d.stage('scrape-full')).toMatchObject([{ status: 'succeeded', items_read: 700 }]);
      const requeued = await d.column('SELECT url FROM scrape_cache WHERE fk_job_id IS NULL');
      expect(new Set(requeued)).toEqual(new Set(later.map(({ url }) => url)));
      expect(await d.count('t_listing_status')).toBe(0);
    },
  );
});
