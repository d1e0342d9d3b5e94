// From a crawler's commit to the clean row, beside Debezium's time to Kafka alone.
import assert from 'node:assert/strict';
import { withKafka } from '../../src/kafka/client.js';
import { Fetcher } from '../../src/kafka/fetcher.js';
import { startConnector } from '../debezium/connector.js';
import { describeTuning, FOR_LATENCY, TUNINGS, type Tuning } from '../debezium/settings.js';
import type { Bench, Scenario } from '../support/bench.js';
import { cpuMeter } from '../support/cpu.js';
import type { Landfall } from '../support/landfall.js';
import * as live from '../support/live-load.js';
import { show } from '../support/report.js';
import { createSite, type Site } from '../support/site.js';
import { RANKINGS } from '../support/workloads.js';

const ID_FOLLOWS = '"after":{"id":';

/** A load that leaves the cores time to spare. */
const LIGHT_ROWS_A_SECOND = 250;
/** In rounds. Node goes on compiling Landfall's code for this long, as a JVM does with Debezium's. */
const WARM_UP = 3;

export function warmUp(bench: Bench, site: Site, observe: live.Observer, rounds = WARM_UP) {
  return live.liveLoad(bench, site, observe, live.forSeconds(bench.options.seconds * rounds));
}

async function measure(
  bench: Bench,
  site: Site,
  observe: live.Observer,
  side: string,
  { service, rate }: { service?: Landfall; rate?: number } = {},
) {
  const cpu = cpuMeter(bench, service);
  const delays = await live.liveLoad(bench, site, observe, live.forSeconds(bench.options.seconds), rate);
  bench.record(side, { ...delays, ...cpu(delays.transactions * live.TRANSACTION_ROWS) });
}

async function timeLandfall(bench: Bench) {
  await using site = await createSite(bench, RANKINGS);
  const service = site.start(['run'], 'latency');
  await service.ready();
  const observe = live.cleanRowObserver(site);
  await measure(bench, site, observe, 'latency-cold', { service });
  await warmUp(bench, site, observe, WARM_UP - 1);
  await measure(bench, site, observe, 'latency', { service });
  await measure(bench, site, observe, 'latency-light', { service, rate: LIGHT_ROWS_A_SECOND });
  await service.stop();
  await site.check();
}

async function timeDebezium(bench: Bench, tuning: Tuning) {
  await using site = await createSite(bench, RANKINGS);
  await using connector = await startConnector(bench, site, tuning, FOR_LATENCY);
  await withKafka(site.kafka, async (client) => {
    const [fetcher, positions] = [new Fetcher(client, connector.topic), new Map([[0, 0]])];
    const observe: live.Observer = async () => {
      const { records } = await fetcher.fetch(positions, 100);
      // Parsing whole events would take CPU from the side that is measured.
      return records.map(({ value }) => {
        const at = value!.indexOf(ID_FOLLOWS) + ID_FOLLOWS.length;
        return parseInt(value!.toString('latin1', at, at + 20));
      });
    };
    await warmUp(bench, site, observe, connector.worker.warm ? 0.4 : WARM_UP);
    connector.worker.warm = true;
    await measure(bench, site, observe, `latency-${tuning}`);
    if (tuning === 'tuned')
      await measure(bench, site, observe, 'latency-light-tuned', { rate: LIGHT_ROWS_A_SECOND });
    const [{ rows }] = await site.query(`SELECT COUNT(*) AS \`rows\` FROM ${RANKINGS.table}`);
    assert.equal(positions.get(0), rows, 'Debezium has not published one event for each row.');
  });
}

async function* run(bench: Bench) {
  const tunings = bench.options.debezium ? TUNINGS : [];
  for (;;) {
    await timeLandfall(bench);
    for (const tuning of tunings) await timeDebezium(bench, tuning);
    yield;
  }
}

export const latency: Scenario = {
  name: 'latency',
  run,
  lines: () => [
    ...TUNINGS.map((tuning) => ({
      measure: `p99, commit to clean row, at ${show(live.ROWS_A_SECOND)} rows/s`,
      figure: 'latency.p99',
      unit: 'ms',
      beside: [`Debezium to Kafka, ${tuning}`, `latency-${tuning}.p99`] as [string, string],
      target: { atMost: tuning === 'default' ? 0.25 : 3 },
    })),
    { measure: 'p50, commit to clean row', figure: 'latency.p50', unit: 'ms' },
    {
      measure: 'p99, from when the insert was due',
      figure: 'latency.p99SinceDue',
      unit: 'ms',
      beside: ['Debezium to Kafka, default', 'latency-default.p99SinceDue'],
    },
    {
      measure: 'p99, just after the start',
      figure: 'latency-cold.p99',
      unit: 'ms',
      beside: ['later', 'latency.p99'],
    },
    {
      measure: 'Idle time of the cores, just after the start',
      figure: 'latency-cold.idlePercent',
      unit: '%',
      beside: ['later', 'latency.idlePercent'],
    },
    {
      measure: `p99 at ${LIGHT_ROWS_A_SECOND} rows/s`,
      figure: 'latency-light.p99',
      unit: 'ms',
      beside: ['Debezium to Kafka, tuned', 'latency-light-tuned.p99'],
    },
    { measure: `p50 at ${LIGHT_ROWS_A_SECOND} rows/s`, figure: 'latency-light.p50', unit: 'ms' },
  ],
  method: ({ seconds }) =>
    `Transactions of ${live.TRANSACTION_ROWS} rankings on a fixed schedule for ${seconds} s. ` +
    `Landfall is a new process each round, and has had ${WARM_UP * seconds} s of that load. Debezium keeps its warm JVM, and each new connector has had ${show(seconds * 0.4)} s. ` +
    `Each is timed from its commit's acknowledgement until its last row is seen: by a query every ${live.LOOK_MS} ms for \`landfall run\`, by a waiting fetch for Debezium. ` +
    describeTuning(FOR_LATENCY),
};
