import { execFile } from 'node:child_process';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';
import { packageFile } from '../../src/common/package-file.js';
import { RANKINGS_ONLY, STAGING } from '../support/faults.js';
import { deploy } from '../support/fixture.js';
import { published } from '../support/published.js';
import { categoryRow, many } from '../support/rows.js';

it('leaves kafkajs, avsc and mysql2 as they were for a program that embeds it', async () => {
  await using t = await deploy({ env: { ...RANKINGS_ONLY, LANDFALL_KAFKA_COMPRESSION: 'zstd' } });
  const args = [
    packageFile('test/support/host-program.js'),
    pathToFileURL(packageFile('dist/index.js')).href,
  ];
  const host = promisify(execFile)(process.execPath, args, { cwd: t.dir, env: t.env, timeout: 100_000 });
  const work = async () => {
    await published(t);
    await t.insert(STAGING, many(50, categoryRow));
    await t.drained();
  };
  const [{ stdout }] = await Promise.all([host, work().finally(() => host.child.stdin!.end())]);
  const { watched, changed } = JSON.parse(stdout);
  expect(changed).toEqual([]);
  expect(watched).toBeGreaterThan(1000);
});
