import { get } from 'node:http';
import { expect, test } from 'vitest';
import { deploy } from '../support/fixture.js';
import { startMonitor } from '../support/monitor.js';
import { until } from '../support/until.js';

const env = { LANDFALL_PIPELINES: 'jobs' };

test('without a token it answers only to loopback names, and only reads', async () => {
  await using d = await deploy({ env });
  await using monitor = await startMonitor(d);
  const statusAs = (host: string) =>
    new Promise((resolve) =>
      get(`${monitor.url}api/status`, { headers: { host } }, (reply) => resolve(reply.resume().statusCode)),
    );
  const hosts = ['localhost:9464', '127.0.0.1', '[::1]:80', 'rebound.example', '127.0.0.1.rebound.example'];
  expect(await Promise.all(hosts.map(statusAs))).toEqual([200, 200, 200, 403, 403]);
  expect((await monitor.get('api/status', { method: 'POST' })).status).toBe(405);
  expect((await monitor.get('package.json')).status).toBe(404);

  const second = await d.cli(['run', '--only', 'monitor'], { LANDFALL_HTTP_PORT: new URL(monitor.url).port });
  expect(second).toMatchObject({ code: 1, stderr: expect.stringMatching(/is in use.*LANDFALL_HTTP_PORT/) });
});

test('a token guards everything but the probes', async () => {
  await using d = await deploy({ env: { ...env, LANDFALL_HTTP_TOKEN: 'open:sesame' } });
  await using monitor = await startMonitor(d);
  const statuses = (paths: string[], authorization = '') =>
    Promise.all(paths.map(async (path) => (await monitor.get(path, { headers: { authorization } })).status));
  const guarded = ['', 'metrics', 'api/status', 'api/history'];
  expect(await statuses(guarded)).toEqual([401, 401, 401, 401]);
  expect(await statuses(guarded, 'Bearer open')).toEqual([401, 401, 401, 401]);
  expect(await statuses(guarded, 'Bearer open:sesame')).toEqual([200, 200, 200, 200]);
  expect(await statuses(guarded, `Basic ${btoa('anyone:open:sesame')}`)).toEqual([200, 200, 200, 200]);
  await until(async () => (await statuses(['healthz', 'readyz'])).join() === '200,200', 'the probes');
});

test('`status --watch` repeats until it is interrupted, and shows no password', async () => {
  await using d = await deploy({ env, migrate: false });
  const command = d.start(['status', '--watch', '--json']);
  await until(() => command.output.stdout.split('\n').length > 2, 'two reports');
  const { code, stdout } = await command.stop('SIGINT');
  expect(code).toBe(1);
  expect(stdout).not.toContain(`:${d.settings.mysql.password}`);
  for (const line of stdout.trim().split('\n')) {
    expect(JSON.parse(line).pipelines).toMatchObject([
      { verdict: 'unknown', reason: expect.stringContaining('landfall migrate') },
    ]);
  }
});
