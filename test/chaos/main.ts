// Feeds rows while Landfall, Kafka and MySQL are killed and frozen at random, then checks the outcome.
import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError } from 'commander';
import { createDeployment, type TestDeployment } from '../support/deployment.js';
import { caughtUp, consumed } from '../support/faults.js';
import { requireServers, startKafka, startMysql } from '../support/servers.js';
import { until } from '../support/until.js';
import { checkTables, checkTopics, plainKafka } from './check.js';
import { connect, crawl } from './crawler.js';
import { diceFor } from './dice.js';
import { plan, suffer } from './faults.js';
import { Fleet } from './fleet.js';
import { TABLES } from './workload.js';

function whole(text: string) {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('Give a whole number.');
  return Number(text);
}

const options = new Command('npm run chaos --')
  .option('--seed <number>', 'decides the rows and the faults', whole, randomInt(1e9))
  .option('--faults <number>', 'how many to inflict', whole, 20)
  .option('--json', 'print JSON')
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
  .parse()
  .opts<{ seed: number; faults: number; json?: boolean }>();

// An exit ends the servers and the instances too, frozen ones included.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

const startedAt = Date.now();
const seconds = () => Math.round((Date.now() - startedAt) / 1000);
const say = (text: string) => console.error(`${String(seconds()).padStart(4)} s  ${text}`);

/** Only tells when to look. Whether the outcome is right is for the checks to say. */
async function settle(app: TestDeployment) {
  await caughtUp(app);
  await app.drained();
  await until(async () => (await app.count('landfall_outbox')) === 0, 'the outbox to empty');
  for (const { name } of app.settings.pipelines) await consumed(app, name);
}

async function chaos({ seed, faults }: typeof options) {
  say(`seed ${seed}: starting MySQL, Kafka and two instances of Landfall`);
  await requireServers();
  const starting = startKafka();
  await using mysql = await startMysql();
  await using kafka = await starting;
  await using app = await createDeployment(
    { mysqlUrl: mysql.url, kafkaBrokers: kafka.brokers },
    { sql: TABLES, env: { LANDFALL_RECONCILE_INTERVAL: '3s', LANDFALL_KAFKA_PARTITIONS: '4' } },
  );
  const fleet = new Fleet(app);
  await fleet.ready();

  const enough = new AbortController();
  const crawling = crawl(app.env.LANDFALL_MYSQL_URL, diceFor(seed, 'rows'), enough.signal);
  const inflicted: Record<string, number> = {};
  const findings: string[] = [];
  const stuck = (error: Error) => void findings.push(error.message);
  for (const round of plan(diceFor(seed, 'faults'), faults)) {
    const names = round.map(({ target, name }) => `${target} ${name}`);
    say(names.join(', '));
    await Promise.all(round.map((fault) => suffer({ mysql, kafka, fleet }, fault)));
    for (const name of names) inflicted[name] = (inflicted[name] ?? 0) + 1;
    // The next round should find a reader at work.
    await caughtUp(app).catch(stuck);
    if (findings.length > 0) break;
  }
  enough.abort();
  const expected = await crawling;
  say('waiting for the last rows');
  await settle(app).catch(stuck);
  await fleet.end('SIGTERM', [0, 1]);

  say('checking');
  const connection = await connect(app.env.LANDFALL_MYSQL_URL);
  findings.push(...fleet.findings, ...(await checkTables(connection, expected)));
  connection.destroy();
  const topics = await checkTopics(plainKafka(kafka.brokers), `${app.name}.${app.name}`, expected);
  const rows = Object.values(expected.titles).reduce((sum, { size }) => sum + size, 0);
  return {
    seed,
    inflicted,
    rows,
    parked: expected.parked.size,
    ...topics,
    findings: [...findings, ...topics.findings],
  };
}

const result = { ...(await chaos(options)), seconds: seconds() };
if (options.json) console.log(JSON.stringify(result, null, 2));
else {
  const { seed, inflicted, rows, parked, events, repeats, findings } = result;
  const faults = Object.values(inflicted).reduce((sum, count) => sum + count, 0);
  console.log(`Seed ${seed}: ${faults} faults in ${result.seconds} s.`);
  for (const name of Object.keys(inflicted).sort()) console.log(`  ${inflicted[name]} × ${name}`);
  console.log(
    `${rows} rows committed, ${parked} of them bad on purpose. ${events} events, ${repeats} of them repeats.`,
  );
  console.log(
    findings.length === 0 ? 'Tables and topics are as expected.' : `FAILED\n  ${findings.join('\n  ')}`,
  );
}
process.exitCode = result.findings.length === 0 ? 0 : 1;
