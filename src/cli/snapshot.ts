import type { Command } from 'commander';
import { snapshotWithoutReader } from '../cdc/reader.js';
import { listSnapshots, requestSnapshot, type SnapshotRequest } from '../cdc/snapshot/requests.js';
import { Watched } from '../cdc/watched.js';
import { LandfallError } from '../common/errors.js';
import { sleep } from '../common/lifecycle.js';
import { formatCount } from '../common/text.js';
import { choosePipelines, type Deployment } from '../settings/deployment.js';
import { kafkaOf } from '../settings/settings.js';
import { TopicAdmin } from '../kafka/admin.js';
import { withKafka } from '../kafka/client.js';
import { topicOf } from '../kafka/settings.js';
import { withDeployment } from './context.js';
import { printJson, Progress } from './output.js';

/** Gives the topics that it published to. */
async function snapshot(
  { settings, db, log }: Deployment,
  name: string | undefined,
  signal: AbortSignal,
): Promise<string[]> {
  const kafka = kafkaOf(settings);
  const pipelines = settings.allPipelines;
  const all = await new Watched(kafka.prefix, settings.mysql.database, pipelines).list(db);
  const named = all.filter(({ table }) => name === undefined || table === name);
  const tables = named.length > 0 ? named : choosePipelines(settings, name);
  const topics = tables.map((table) => topicOf(kafka, table));
  for (const { database, table } of tables) await db.table(database, table);
  await withKafka(kafka, (client) => new TopicAdmin(client).create(topics));

  const unfinished = async (): Promise<SnapshotRequest[]> =>
    (await listSnapshots(db)).filter((request) => topics.includes(topicOf(kafka, request)));
  // An interrupted run of this command goes on where it was.
  const resumed = (await unfinished())
    .filter(({ reason }) => reason === 'asked for')
    .map((one) => topicOf(kafka, one));
  for (const table of tables)
    if (!resumed.includes(topicOf(kafka, table))) await requestSnapshot(db, table, 'asked for');

  const progress = new Progress();
  for (let requests; (requests = await unfinished()).length > 0;) {
    if (signal.aborted)
      throw new LandfallError('Interrupted. The reader, or this command, will go on from there.');
    if (await snapshotWithoutReader({ db, kafka, pipelines, log }, signal)) continue;
    const parts = requests.map(({ table, published }) => `${table}: ${formatCount(published)} rows`);
    progress.show(() => `The reader is publishing ${parts.join(', ')}`);
    await sleep(300, signal);
  }
  progress.clear();
  return topics;
}

export function addSnapshotCommand(program: Command): void {
  program
    .command('snapshot')
    .description('publish the rows that are already in staging')
    .argument('[pipeline]', 'or a staging table; by default, all')
    .option('--json', 'print JSON')
    .action((name: string | undefined, { json }: { json?: boolean }) =>
      withDeployment({ kafka: true }, async (deployment, signal) => {
        const topics = await snapshot(deployment, name, signal);
        if (json) printJson({ topics });
        else for (const topic of topics) console.log(`Published to ${topic}.`);
      }),
    );
}
