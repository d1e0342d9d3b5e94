// A backlog in the binlog, through Kafka, into the clean tables and marks.
import { eachRound, type Bench, type Scenario } from '../support/bench.js';
import { cpuMeter } from '../support/cpu.js';
import { perSecond } from '../support/measure.js';
import { show } from '../support/report.js';
import { createSite, type Site } from '../support/site.js';
import { JOBS, RANKINGS, type Workload } from '../support/workloads.js';
import { LIMIT } from './limit.js';

/** The service without its reconciler, which would take rows from the stream. */
export const STREAM = ['run', '--only', 'reader,processors,monitor'];

export async function drainSite(site: Site, rows: number, label?: string, env?: NodeJS.ProcessEnv) {
  await site.checkpoint();
  await site.fill(rows);
  const service = site.start(STREAM, label, env);
  const startedAt = await service.ready();
  const cpu = cpuMeter(site.bench, service);
  const ms = (await site.drained(service)) - startedAt;
  const figures = { rate: perSecond(rows, ms), peakMb: service.peakMb(), ...cpu(rows) };
  await service.stop();
  await site.check();
  return figures;
}

export async function timeDrain(bench: Bench, workload: Workload, rows: number, label?: string) {
  await using site = await createSite(bench, workload);
  return await drainSite(site, rows, label);
}

export const drain: Scenario = {
  name: 'drain',
  run: eachRound(async (bench) =>
    bench.record('drain', await timeDrain(bench, RANKINGS, bench.options.rows, 'drain')),
  ),
  lines: ({ rows }) => [
    {
      measure: `Draining ${show(rows)} rankings`,
      figure: 'drain.rate',
      unit: 'rows/s',
      beside: LIMIT,
      target: { atLeast: 0.8 },
    },
  ],
  method: () =>
    `The rows wait in the binlog behind a checkpoint. A new \`landfall ${STREAM.join(' ')}\` is timed from its reader's start to the last mark.`,
};

export const jobs: Scenario = {
  name: 'jobs',
  run: eachRound(async (bench) =>
    bench.record('jobs', await timeDrain(bench, JOBS, bench.options.jobRows, 'jobs')),
  ),
  lines: ({ jobRows }) => [
    {
      measure: `Draining ${show(jobRows)} jobs`,
      figure: 'jobs.rate',
      unit: 'rows/s',
      beside: ['their limit', 'jobs-limit.rate'],
      target: { atLeast: 0.7 },
    },
  ],
  method: () => 'As for rankings, with one company to six jobs and 2,500 locations.',
};
