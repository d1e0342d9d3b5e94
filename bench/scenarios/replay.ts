// Rebuilding emptied clean tables from the topic.
import { eachRound, type Bench, type Scenario } from '../support/bench.js';
import { createSite, type Site } from '../support/site.js';
import { RANKINGS } from '../support/workloads.js';
import { LIMIT } from './limit.js';

export const REPLAY = ['replay', RANKINGS.pipeline];

/** As after losing the clean tables: staging is done, and the topic holds every row. */
export async function publishDoneRows(site: Site, rows: number) {
  await site.fill(rows, { binlog: false, done: true });
  await site.start(['snapshot', RANKINGS.pipeline]).finished();
}

async function* run(bench: Bench) {
  await using site = await createSite(bench, RANKINGS);
  await publishDoneRows(site, bench.options.rows);
  for (;;) {
    const figures = await site.timeCommand(REPLAY, 'replay');
    await site.check();
    await site.emptyCleanTables();
    yield bench.record('replay', figures);
  }
}

export const replay: Scenario = {
  name: 'replay',
  run,
  lines: () => [
    { measure: '`replay`', figure: 'replay.rate', unit: 'rows/s', beside: LIMIT, target: { atLeast: 1 } },
    {
      measure: '`replay`, which has no marks to write',
      figure: 'replay.rate',
      unit: 'rows/s',
      beside: ["the limit's inserts, before its commit", 'limit.insertRate'],
    },
  ],
  method: () => "Into emptied clean tables, with staging done; from the command's first commit to its exit.",
};

export const restore: Scenario = {
  name: 'restore',
  run: eachRound(async (bench) => {
    await using site = await createSite(bench, RANKINGS);
    await publishDoneRows(site, bench.options.rows);
    await site.query(`TRUNCATE ${RANKINGS.table}`);
    const figures = await site.timeCommand(['restore'], 'restore');
    await site.check();
    bench.record('restore', figures);
  }),
  lines: () => [{ measure: '`restore`', figure: 'restore.rate', unit: 'rows/s', beside: LIMIT }],
  method: () => 'As `replay`, but staging is empty too, and is filled as well.',
};
