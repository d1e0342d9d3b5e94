import type { Command } from 'commander';
import { LandfallError, UsageError } from '../common/errors.js';
import { counted, formatCount } from '../common/text.js';
import { checkInto, prepareInto } from '../drivers/replay/into.js';
import { planReplay, type Plan } from '../drivers/replay/plan.js';
import { replay, type Replayed, type ReplayOptions } from '../drivers/replay/replay.js';
import { listTables } from '../migrations/tables.js';
import { choosePipelines, type Deployment } from '../settings/deployment.js';
import { kafkaOf } from '../settings/settings.js';
import { withKafka } from '../kafka/client.js';
import { moment } from './arguments.js';
import { showChange } from './changes.js';
import { withDeployment } from './context.js';
import { estimate, formatTable, printJson, printLines, Progress } from './output.js';

interface Options {
  since?: Date;
  dryRun?: boolean;
  into?: string;
  allowPartial?: boolean;
  json?: boolean;
}

async function replayAll(
  { settings, db }: Deployment,
  name: string | undefined,
  options: Options,
  signal: AbortSignal,
): Promise<Replayed[]> {
  const { since, dryRun, into, allowPartial } = options;
  const [kafka, pipelines] = [kafkaOf(settings), choosePipelines(settings, name)];
  if (into !== undefined) checkInto(into, settings.allPipelines);
  if (into !== undefined && dryRun && (await listTables(db, into)).length === 0) {
    throw new UsageError(
      `${into} has no tables for --dry-run to compare with. Leave out --dry-run or --into.`,
    );
  }
  const plans: Plan[] = await withKafka(kafka, (client) =>
    Promise.all(pipelines.map((pipeline) => planReplay({ db, client }, pipeline, since, signal))),
  );
  const lacks = plans.flatMap((plan) => plan.lacks);
  if (lacks.length > 0 && !allowPartial && !dryRun) {
    const reasons = lacks.map((lack) => `\n  ${lack}.`).join('');
    throw new LandfallError(
      `The rebuild would be partial, so nothing was written:${reasons}\nTo replay what is there, add --allow-partial.`,
    );
  }
  if (into !== undefined && !dryRun) await prepareInto(db, into, pipelines);

  const results: Replayed[] = [];
  const progress = new Progress();
  try {
    for (const plan of plans) {
      let current = { step: '', startedAt: 0 };
      const onProgress: ReplayOptions['onProgress'] = (step, done, total) => {
        if (step !== current.step) current = { step, startedAt: Date.now() };
        const left = estimate(current.startedAt, done / total);
        progress.show(
          () =>
            `${plan.pipeline.name}, ${step}: ${formatCount(done)} of ${formatCount(total)} events, ${left}`,
        );
      };
      const whole = since === undefined && plan.lacks.length === 0;
      results.push(await replay(plan, { db, kafka, into, dryRun, whole, signal, onProgress }));
    }
  } finally {
    progress.clear();
  }
  return results;
}

function print(results: Replayed[], { dryRun }: Options): void {
  const rows = results.flatMap(({ pipeline, tables }) =>
    tables.map((one) => [pipeline, one.table, one.inserted, one.changed, one.unchanged, one.deleted]),
  );
  console.log(
    formatTable(
      [
        'pipeline',
        'table',
        ...(dryRun ? ['to insert', 'to change'] : ['inserted', 'changed']),
        'unchanged',
        dryRun ? 'to delete' : 'deleted',
      ],
      rows,
    ),
  );
  const events = results.reduce((sum, result) => sum + result.events, 0);
  printLines([
    '',
    ...(dryRun ? results.flatMap(({ examples }) => examples.flatMap(showChange)) : []),
    ...results.flatMap(({ pipeline, refused, unreadable, lacks }) => [
      ...(refused > 0
        ? [
            `${pipeline}: ${counted(refused, 'staging row')} cannot be stored. \`landfall problems list\` gives the causes.`,
          ]
        : []),
      ...(unreadable.first
        ? [
            `${pipeline}: ${counted(unreadable.count, 'record')} could not be read. ${unreadable.first.message}`,
          ]
        : []),
      ...lacks.map((lack) => `PARTIAL: ${lack}.`),
    ]),
    `Read ${counted(events, 'event')}.${dryRun ? ' This was a dry run: nothing was written.' : ''}`,
  ]);
}

export function addReplayCommand(program: Command): void {
  program
    .command('replay')
    .description('rebuild clean tables from the topics and the archive')
    .argument('[pipeline]', 'by default, all')
    .option('--since <time>', 'only events published since then: 2026-08-31, an ISO time, or 2h', moment)
    .option('--dry-run', 'write nothing, and show what would change')
    .option('--into <database>', 'build the clean tables in another database, from the topics alone')
    .option('--allow-partial', 'go on even if a topic is known to lack rows')
    .option('--json', 'print JSON')
    .action((name: string | undefined, options: Options) =>
      withDeployment({ kafka: true }, async (deployment, signal) => {
        const results = await replayAll(deployment, name, options, signal);
        // Rows under a newer Landfall's schema, or in a damaged batch, are missing from the result.
        const unread = results.some(
          ({ unreadable }) => unreadable.ofUnknownSchema + unreadable.inUnreadableBatches > 0,
        );
        const partial = unread || results.some(({ lacks }) => lacks.length > 0);
        if (options.json)
          printJson({
            dryRun: options.dryRun ?? false,
            into: options.into ?? null,
            partial,
            pipelines: results,
          });
        else print(results, options);
        if (partial && !options.allowPartial) process.exitCode = 1;
      }),
    );
}
