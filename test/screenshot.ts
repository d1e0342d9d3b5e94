// Renews docs/dashboard.png from a running demo: `npm run build && npx tsx test/screenshot.ts`, on a quiet machine.
import { tmpdir } from 'node:os';
import { chromium } from 'playwright-core';
import { sleep } from '../src/common/lifecycle.js';
import { packageFile } from '../src/common/package-file.js';
import { spawnLandfall } from './support/deployment.js';
import { chromiumPath } from './support/monitor.js';
import { until } from './support/until.js';

const WIDTH = 1280;
const demo = spawnLandfall(['demo'], {}, tmpdir());
const browser = await chromium.launch({ executablePath: chromiumPath });
try {
  const address = () => /Dashboard: (\S+).*jobs \+/s.exec(demo.output.stdout)?.[1];
  const url = await until(address, () => `the demo: ${demo.output.stderr}`, 600_000);
  const page = await browser.newPage({ viewport: { width: WIDTH, height: 900 }, deviceScaleFactor: 1.5 });
  const press = (name: string) => page.getByRole('button', { name, exact: true }).click();
  await page.goto(url);

  // The waits give the charts something to show, with a pause in its middle.
  await sleep(35_000);
  await press('Pause search-rankings');
  await press('Pause');
  await sleep(6000);
  await press('Resume search-rankings');
  await sleep(35_000);
  await press('Dismiss');
  let verdict = '';
  const healthy = async () => (verdict = await page.locator('.hero').innerText()).startsWith('All tables');
  await until(healthy, () => `a healthy page, not: ${verdict}`);
  await page.evaluate('scrollTo(0, 0)');
  const { y: height } = (await page.locator('.list li').nth(5).boundingBox())!;
  await page.screenshot({
    path: packageFile('docs/dashboard.png'),
    fullPage: true,
    clip: { x: 0, y: 0, width: WIDTH, height },
  });
} finally {
  await browser.close();
  await demo.stop('SIGINT');
}
