// Replay and verify at two sizes, and the proof that every way of rebuilding gives the same tables.
import assert from 'node:assert/strict';
import { eachRound, type Bench, type Scenario } from '../support/bench.js';
import { perSecond } from '../support/measure.js';
import type { Options } from '../support/options.js';
import { show, type Line } from '../support/report.js';
import { createSite, type Site } from '../support/site.js';
import { RANKINGS } from '../support/workloads.js';
import { publishDoneRows, REPLAY } from './replay.js';

const sizes = ({ rows, scaleRows }: Options) => ({ small: Math.max(rows / 2, 4000), large: scaleRows / 2 });

async function nextIds(site: Site) {
  await site.query('SET information_schema_stats_expiry = 0');
  return site.query(
    `SELECT table_name, auto_increment FROM information_schema.tables
     WHERE table_schema = DATABASE() AND table_name IN ('${RANKINGS.cleanTables.join("', '")}') ORDER BY 1`,
  );
}

async function checkRepeats(site: Site) {
  const before = await nextIds(site);
  await site.start(REPLAY).finished();
  await site.check();
  const copy = `${site.name}_copy`;
  try {
    await site.start([...REPLAY, '--into', copy]).finished();
    await site.check(copy);
  } finally {
    await site.query(`DROP DATABASE IF EXISTS ${copy}`);
  }
  assert.deepEqual(await nextIds(site), before, 'A repeated replay used ids.');
}

async function timeRebuild(bench: Bench, size: string, rows: number) {
  await using site = await createSite(bench, RANKINGS);
  await publishDoneRows(site, rows);
  const replayed = await site.timeCommand(REPLAY, `replay-${size}`);
  await site.check();
  // It exits with 1 if it finds a difference.
  const { ms, peakMb } = await site.start(['verify', RANKINGS.pipeline], `verify-${size}`).finished();
  if (size === 'small') await checkRepeats(site);
  bench.record(`replay-${size}`, replayed);
  bench.record(`verify-${size}`, { rate: perSecond(rows, ms), peakMb });
}

export const rebuild: Scenario = {
  name: 'rebuild',
  rounds: ({ scaleRounds }) => scaleRounds,
  run: eachRound(async (bench) => {
    for (const [size, rows] of Object.entries(sizes(bench.options))) await timeRebuild(bench, size, rows);
  }),
  lines(options) {
    const { small, large } = sizes(options);
    const line = (command: string, name: string, what: string, unit: string): Line => ({
      measure: `\`${command}\` of ${show(large)} rows, ${what}`,
      figure: `${command}-large.${name}`,
      unit,
      beside: [show(small), `${command}-small.${name}`],
    });
    return ['replay', 'verify'].flatMap((command) => [
      line(command, 'rate', 'speed', 'rows/s'),
      line(command, 'peakMb', 'peak memory', 'MB'),
    ]);
  },
  method: () =>
    'A replay into empty tables, then `verify`, which is timed as a whole command. At the smaller size a second replay and one with `--into` must give the same checksums, and leave AUTO_INCREMENT where it was.',
};
