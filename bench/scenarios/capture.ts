// Binlog to Kafka alone. Every side reads the same stretch of the binlog in every round.
import assert from 'node:assert/strict';
import { TopicAdmin } from '../../src/kafka/admin.js';
import { KafkaClient } from '../../src/kafka/client.js';
import { startConnector } from '../debezium/connector.js';
import { describeTuning, FOR_THROUGHPUT, TUNINGS, type Tuning } from '../debezium/settings.js';
import type { Bench, Scenario } from '../support/bench.js';
import { cpuMeter } from '../support/cpu.js';
import { now, peakMegabytes, perSecond, poll } from '../support/measure.js';
import { show } from '../support/report.js';
import { createSite, type Site } from '../support/site.js';
import { RANKINGS } from '../support/workloads.js';

/** The untimed rows that come first, as a share of the timed ones. */
const LEAD_IN = 0.25;
const WATCH_MS = 25;

interface Side extends AsyncDisposable {
  name: string;
  topic: string;
  /** Throws if it has failed. */
  alive(): unknown;
  /** Of Landfall's process. */
  cpuSeconds?: () => number;
  /** Stops, and remembers the position. */
  mark(): Promise<void>;
  /** Starts from that position, and gives the way to stop, which tells the peak memory. */
  rewind(): Promise<() => Promise<number>>;
}

async function landfallSide(site: Site): Promise<Side> {
  const READER = ['run', '--only', 'reader'];
  let reader = site.start(READER);
  await reader.ready();
  return {
    name: 'capture',
    topic: site.topic,
    alive: () => reader.requireRunning(),
    cpuSeconds: () => reader.cpuSeconds(),
    async mark() {
      await reader.stop();
      await site.query('CREATE TEMPORARY TABLE marked SELECT * FROM landfall_checkpoint');
    },
    async rewind() {
      await site.query('REPLACE INTO landfall_checkpoint SELECT * FROM marked');
      reader = site.start(READER, 'capture');
      return async () => {
        const peakMb = reader.peakMb();
        await reader.stop();
        return peakMb;
      };
    },
    [Symbol.asyncDispose]: () => Promise.resolve(),
  };
}

async function debeziumSide(bench: Bench, site: Site, tuning: Tuning): Promise<Side> {
  const connector = await startConnector(bench, site, tuning, FOR_THROUGHPUT);
  let offsets: unknown;
  return {
    name: `capture-${tuning}`,
    topic: connector.topic,
    alive: connector.status,
    async mark() {
      await connector.stop();
      offsets = await connector.offsets();
    },
    async rewind() {
      await connector.resumeFrom(offsets);
      return async () => {
        await connector.stop();
        connector.worker.warm = true;
        return peakMegabytes(connector.worker.pid);
      };
    },
    [Symbol.asyncDispose]: connector[Symbol.asyncDispose],
  };
}

async function* run(bench: Bench) {
  const { signal, options } = bench;
  const [leadIn, total] = [options.rows * LEAD_IN, options.rows * (1 + LEAD_IN)];
  await using site = await createSite(bench, RANKINGS);
  await using usual = options.debezium ? await debeziumSide(bench, site, 'default') : undefined;
  await using tuned = options.debezium ? await debeziumSide(bench, site, 'tuned') : undefined;
  const peers = [usual, tuned].filter((side) => side !== undefined);
  const sides = [await landfallSide(site), ...peers];

  const client = new KafkaClient(site.kafka);
  using admin = Object.assign(new TopicAdmin(client), { [Symbol.dispose]: () => client.close() });
  const events = async ({ topic }: Side) =>
    (await admin.ranges(topic)).reduce((sum, { high }) => sum + high, 0);

  async function time(side: Side) {
    const before = await events(side);
    const stop = await side.rewind();
    let [seen, movedAt] = [0, now()];
    const reach = (goal: number) =>
      poll(signal, `${goal} events in ${side.topic}`, WATCH_MS, async () => {
        const count = (await events(side)) - before;
        if (count > seen) [seen, movedAt] = [count, now()];
        // Asking how it is costs the side time, so it is asked only when it stands still.
        if (now() - movedAt > 10_000) await side.alive();
        assert(now() - movedAt < 120_000, `${side.topic} stands still at ${count} of ${total} events.`);
        return count >= goal ? { count, at: movedAt } : undefined;
      });
    const from = await reach(leadIn);
    const cpu = cpuMeter(bench, side.cpuSeconds && { cpuSeconds: side.cpuSeconds });
    const to = await reach(total);
    const spent = cpu(to.count - from.count);
    const peakMb = await stop();
    assert.equal((await events(side)) - before, total, `${side.topic} has not one event for each row.`);
    assert(from.count < to.count, `${side.name} was over too soon to be timed. Give more --rows.`);
    return { rate: perSecond(to.count - from.count, to.at - from.at), peakMb, ...spent };
  }

  // A first transaction gives every side the same position.
  await site.fill(RANKINGS.transactionRows);
  for (const side of sides) {
    const arrived = async () => (await side.alive(), (await events(side)) === RANKINGS.transactionRows);
    await poll(signal, `the first events in ${side.topic}`, 100, arrived, 120_000);
    await side.mark();
  }
  await site.fill(total);
  for (const side of peers) await time(side);
  for (;;) {
    for (const side of sides) bench.record(side.name, await time(side));
    yield;
  }
}

export const capture: Scenario = {
  name: 'capture',
  run,
  lines: () =>
    TUNINGS.flatMap((tuning) => [
      {
        measure: 'Capture, binlog to Kafka',
        figure: 'capture.rate',
        unit: 'rows/s',
        beside: [`Debezium, ${tuning}`, `capture-${tuning}.rate`],
        target: tuning === 'tuned' ? { atLeast: 2.5 } : undefined,
      },
      {
        measure: 'Capture, peak memory',
        figure: 'capture.peakMb',
        unit: 'MB',
        beside: [`Debezium, ${tuning}`, `capture-${tuning}.peakMb`],
        target: tuning === 'tuned' ? { atMost: 0.5 } : undefined,
      },
    ]),
  method: ({ rows }) =>
    `Each side is rewound to one backlog of rankings, and timed by its topic's end offsets over the last ${show(rows)}, after ${show(rows * LEAD_IN)} untimed. ` +
    "Landfall is a new `run --only reader` each round. Debezium keeps its JVM, which has had an untimed round. Memory is the process's peak resident set. " +
    describeTuning(FOR_THROUGHPUT),
};
