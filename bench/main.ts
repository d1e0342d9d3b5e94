// `npm run bench`. Progress goes to standard error, the results to standard output.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { interruptible } from '../src/cli/context.js';
import { LandfallError, messageOf, UsageError } from '../src/common/errors.js';
import { packageFile } from '../src/common/package-file.js';
import { Peers, versionIn } from './debezium/worker.js';
import { capture } from './scenarios/capture.js';
import { drain, jobs, timeDrain } from './scenarios/drain.js';
import { idle } from './scenarios/idle.js';
import { instances } from './scenarios/instances.js';
import { idlePatch, ownEncoder, rawText } from './scenarios/internals.js';
import { lag } from './scenarios/lag.js';
import { latency } from './scenarios/latency.js';
import { jobsLimit, limit } from './scenarios/limit.js';
import { operators } from './scenarios/operators.js';
import { poller } from './scenarios/poller.js';
import { provenance } from './scenarios/provenance.js';
import { rebuild } from './scenarios/rebuild.js';
import { outbox, reconcile } from './scenarios/reconcile.js';
import { replay, restore } from './scenarios/replay.js';
import { scale } from './scenarios/scale.js';
import { liveReplay, snapshot } from './scenarios/snapshot.js';
import { soak } from './scenarios/soak.js';
import { statements } from './scenarios/statements.js';
import type { Bench, Scenario } from './support/bench.js';
import { median, now } from './support/measure.js';
import { readOptions } from './support/options.js';
import { markdown, show, type Results } from './support/report.js';
import { createSeed } from './support/seed.js';
import { describeMachine, openServers } from './support/servers.js';
import { RANKINGS } from './support/workloads.js';

/** The scenarios of one group take turns, round by round, so that a drift of the machine touches them all. */
const GROUPS: Scenario[][] = [
  [limit, statements, drain, replay, restore, reconcile, outbox, jobsLimit, jobs, poller],
  [provenance],
  [capture],
  [latency],
  [rawText],
  [ownEncoder],
  [idlePatch],
  [snapshot, liveReplay],
  [idle],
  [soak],
  [instances],
  [lag],
  [scale],
  [rebuild],
  [operators],
];

const options = readOptions(GROUPS.flat().map(({ name }) => name));
const wanted = GROUPS.flat().flatMap(({ name, needs = [] }) =>
  options.only.includes(name) ? [name, ...needs] : [],
);
const groups = GROUPS.map((group) => group.filter(({ name }) => wanted.includes(name)));
const results: Results = { setting: {}, figures: {}, methods: {}, seconds: {}, failures: {} };

const json = () => JSON.stringify({ options, ...results }, null, 2);
const say = (text: string) => console.error(`[${Math.round(now() / 1000)} s] ${text}`);

function save() {
  if (!options.out) return;
  mkdirSync(dirname(options.out), { recursive: true });
  writeFileSync(options.out, `${json()}\n`);
}

function record(side: string, figures: Record<string, number>) {
  const known = Object.entries(figures).filter(([, value]) => Number.isFinite(value));
  for (const [name, value] of known) (results.figures[`${side}.${name}`] ??= []).push(value);
  say(`  ${side}: ${known.map(([name, value]) => `${name} ${show(value)}`).join(', ')}`);
  save();
}

/** A failure ends one scenario, and not the run. */
async function attempt({ signal }: Bench, name: string, work: () => Promise<unknown>) {
  const startedAt = now();
  await work().catch((error: unknown) => {
    // What a clean-up throws hides the failure that led to it.
    while (error instanceof Error && 'suppressed' in error) error = error.suppressed;
    results.failures[name] ??= messageOf(signal.aborted ? signal.reason : error);
    say(`${name} failed: ${results.failures[name]}`);
  });
  results.seconds[name] = (results.seconds[name] ?? 0) + (now() - startedAt) / 1000;
  save();
}

async function runGroup(bench: Bench, group: Scenario[]) {
  const runs = group.map((scenario) => {
    results.methods[scenario.name] = scenario.method(options);
    return {
      name: scenario.name,
      rounds: scenario.rounds?.(options) ?? options.rounds,
      run: scenario.run(bench),
    };
  });
  for (let round = 1; runs.some(({ rounds }) => round <= rounds); round++) {
    for (const { name, rounds, run } of runs) {
      if (round > rounds || name in results.failures || bench.signal.aborted) continue;
      say(`${name}, round ${round} of ${rounds}`);
      await attempt(bench, name, () => run.next());
    }
  }
  for (const { name, run } of runs) await attempt(bench, name, () => run.return(undefined));
}

async function runAll(signal: AbortSignal) {
  save();
  await using servers = await openServers(signal);
  await using seed = await createSeed(servers.admin, Math.max(options.jobRows, options.sampleRows));
  const peers = new Peers(servers, signal);
  const bench: Bench = {
    options,
    servers,
    signal,
    peers,
    record,
    seed: seed.name,
    median: (figure) => median(results.figures[figure] ?? []),
  };
  const changed = Object.entries(options.set).map((entry) => `\`${entry.join('=')}\``);
  results.setting = {
    ...(await describeMachine(servers, versionIn(packageFile('assets/stack/pom.xml'), 'kafka'))),
    Landfall: ['default settings', ...changed, ...(options.profile ? ['under the profiler'] : [])].join(', '),
    Rows: seed.description,
    Checks: 'counts and checksums of the clean tables against staging, or counts of events, in every round',
  };
  if (servers.own) {
    say('warming up the servers');
    await attempt(bench, 'warm-up', () => timeDrain(bench, RANKINGS, Math.min(options.rows, 50_000)));
  }
  for (const group of groups) {
    if (!signal.aborted) await runGroup(bench, group);
    if (peers.description) results.setting.Debezium = peers.description;
    // Latency follows capture, and takes over its warm JVMs.
    if (!group.includes(capture)) await peers.stop();
  }
  save();
  const lines = groups.flat().flatMap((scenario) => scenario.lines(options));
  console.log(options.json ? json() : markdown(results, lines));
}

try {
  await interruptible(runAll);
  process.exitCode = Object.keys(results.failures).length > 0 ? 1 : 0;
} catch (error) {
  console.error(error instanceof LandfallError ? error.message : error);
  process.exitCode = error instanceof UsageError ? 2 : 1;
}
