// Ten times the rows: memory should stay, and speed should fall no faster than MySQL's own.
import assert from 'node:assert/strict';
import { eachRound, type Bench, type Scenario } from '../support/bench.js';
import { show } from '../support/report.js';
import { createSite, type Site } from '../support/site.js';
import { RANKINGS } from '../support/workloads.js';
import { drainSite } from './drain.js';
import { timeLimit } from './limit.js';

const PENDING = 10;
const SWEEPS = 3;

async function timeSweep(site: Site) {
  await site.fill(PENDING);
  const { stdout, ms } = await site.start(['reconcile', RANKINGS.pipeline, '--json'], 'sweep').finished();
  const [{ synced, durationMs }] = JSON.parse(stdout).pipelines;
  assert.equal(synced, PENDING);
  assert.deepEqual(await site.query('SELECT id FROM t_category_rankings WHERE status = 0'), []);
  return { ms: durationMs, commandMs: ms };
}

async function timeLandfall(bench: Bench) {
  await using site = await createSite(bench, RANKINGS);
  const figures = await drainSite(site, bench.options.scaleRows, 'scale');
  bench.record('scale', { ...figures, kept: figures.rate / bench.median('drain.rate') });
  for (let sweep = 0; sweep < SWEEPS; sweep++) bench.record('sweep', await timeSweep(site));
}

export const scale: Scenario = {
  name: 'scale',
  needs: ['limit', 'drain'],
  rounds: ({ scaleRounds }) => scaleRounds,
  run: eachRound(async (bench) => {
    await timeLandfall(bench);
    const { rate } = await timeLimit(bench, bench.options.scaleRows);
    bench.record('scale-limit', { rate, kept: rate / bench.median('limit.rate') });
  }),
  lines({ rows, scaleRows }) {
    const [small, large] = [show(rows), show(scaleRows)];
    const memory = { measure: `Peak memory, draining ${large}`, figure: 'scale.peakMb', unit: 'MB' };
    return [
      { ...memory, beside: [small, 'drain.peakMb'], target: { atMost: 1.2 } },
      { ...memory, target: { atMost: 300 } },
      {
        measure: `Draining ${large} rankings`,
        figure: 'scale.rate',
        unit: 'rows/s',
        beside: ['the limit', 'scale-limit.rate'],
      },
      {
        measure: `Speed kept from ${small} to ${large}`,
        figure: 'scale.kept',
        unit: '×',
        beside: ['the limit', 'scale-limit.kept'],
        target: { atLeast: 1 },
      },
      { measure: `Sweeping ${large} done rows with ${PENDING} pending`, figure: 'sweep.ms', unit: 'ms' },
      { measure: 'The same, as a whole command', figure: 'sweep.commandMs', unit: 'ms' },
    ];
  },
  method: () =>
    "The drain and the limit, on more rows. The sweeps run on the drained table; the first figure is `reconcile`'s own, the second is timed from outside, with Node's start.",
};
