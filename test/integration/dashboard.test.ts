import { chromium } from 'playwright-core';
import { expect, test } from 'vitest';
import { deploy } from '../support/fixture.js';
import { chromiumPath, NO_CHROMIUM, recordStageRuns, startMonitor } from '../support/monitor.js';
import { listing, many } from '../support/rows.js';

const MARKUP = '<img src=x onerror="document.title=1">';

test('the dashboard follows a deployment from healthy to failing to gone', async ({ skip }) => {
  skip(!chromiumPath, NO_CHROMIUM);
  await using d = await deploy({ env: { LANDFALL_PIPELINES: 'jobs' } });
  await using monitor = await startMonitor(d, ['reader']);
  const processors = await d.run(['processors']);
  await using browser = await chromium.launch({ executablePath: chromiumPath });
  const page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  const complaints: string[] = [];
  page.on('pageerror', ({ message }) => complaints.push(message));
  page.on('console', (message) => complaints.push(message.text()));
  page.on('request', (request) => request.url().startsWith(monitor.url) || complaints.push(request.url()));
  const shows = (selector: string, text: string | RegExp) =>
    page.locator(selector, { hasText: text }).waitFor();

  await d.insert('scrape_cache', [...many(11, listing), listing(99, { inserted_updated: MARKUP })]);
  await recordStageRuns(d, MARKUP);
  await page.goto(monitor.url);
  await shows('.step.clean', '12 synced');
  await shows('.hero.good h1', 'All tables are fresh.');
  expect(await page.locator('.at-fault').count()).toBe(0);
  expect(await page.locator('.plot canvas').count()).toBe(3);

  await shows('.problems .message', '<img src=x onerror=');
  await shows('.notices', MARKUP);
  await shows('.stages tbody tr', /scrape-full.*failed.*1,234/);
  expect(await page.locator('main img').count()).toBe(0);

  await page.locator('summary').click();
  await processors.stop();
  await d.insert('scrape_cache', many(25, listing, 100));
  await shows('.hero.bad h1', 'jobs is stopped.');
  await shows('.faults', '25 events waiting');
  await shows('[data-chart=lag] output b', /^25$/);
  expect(await page.locator('.at-fault .label').allTextContents()).toEqual(['Processors']);
  // The details that were opened before are still open, and up to date.
  const lags = await page.locator('details[open] table').first().locator('td:nth-child(4)').allTextContents();
  expect(lags.map(Number).reduce((a, b) => a + b)).toBe(25);

  const background = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
  const light = await background();
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await background()).not.toBe(light);
  await page.setViewportSize({ width: 360, height: 740 });
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);

  // What cannot be measured is not shown as 0.
  await d.db.run('DROP TABLE landfall_sweeps');
  await shows('.chip.bad', 'MySQL');
  await shows('.step.staging', '– pending');
  expect(complaints).toEqual([]);

  await monitor.stop();
  await shows('.hero.bad h1', 'Landfall does not answer.');
});
