// The whole service under a steady load, for long enough to tell growth from warming up.
import assert from 'node:assert/strict';
import getPort from 'get-port';
import { sleep } from '../../src/common/lifecycle.js';
import { eachRound, type Scenario } from '../support/bench.js';
import { median, now, openDescriptors, residentMegabytes } from '../support/measure.js';
import { createSite } from '../support/site.js';
import { RANKINGS } from '../support/workloads.js';

const ROWS = 10;
const EVERY_MS = 100;
const SAMPLE_MS = 5000;
const PARTS = [1, 2, 3, 4, 5, 6];

export const soak: Scenario = {
  name: 'soak',
  rounds: () => 1,
  run: eachRound(async (bench) => {
    await using site = await createSite(bench, RANKINGS);
    const port = await getPort();
    const service = site.start(['run'], undefined, { LANDFALL_HTTP_PORT: `${port}` });
    await service.ready();
    const startedAt = now();
    for (const part of PARTS) {
      const [megabytes, descriptors]: [number[], number[]] = [[], []];
      const endsAt = startedAt + (part * bench.options.soakMinutes * 60_000) / PARTS.length;
      for (let sampleAt = 0; now() < endsAt; await sleep(EVERY_MS)) {
        bench.signal.throwIfAborted();
        await site.query(site.next(ROWS).sql);
        if (now() < sampleAt) continue;
        sampleAt = now() + SAMPLE_MS;
        for (const path of ['metrics', 'api/status']) {
          const response = await fetch(`http://127.0.0.1:${port}/${path}`);
          assert(response.ok, await response.text());
        }
        megabytes.push(residentMegabytes(service.pid));
        descriptors.push(openDescriptors(service.pid));
      }
      bench.record('soak', { [`mb${part}`]: median(megabytes), [`descriptors${part}`]: median(descriptors) });
    }
    await site.drained(service);
    await service.stop();
    await site.check();
  }),
  lines: () =>
    PARTS.flatMap((part) => [
      { measure: `Memory in part ${part} of the soak`, figure: `soak.mb${part}`, unit: 'MB' },
      { measure: `Descriptors in part ${part}`, figure: `soak.descriptors${part}`, unit: 'open' },
    ]),
  method: ({ soakMinutes }) =>
    `\`landfall run\` for ${soakMinutes} minutes, with ${ROWS} rankings every ${EVERY_MS} ms, and its metrics and status fetched every ${SAMPLE_MS / 1000} s. Each sixth gives the median of its samples.`,
};
