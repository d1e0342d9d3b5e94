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

export function warmUp(bench: Bench, site: Site, observe: live.Observer) {
  return live.liveLoad(bench, site, observe, live.forSeconds(bench.options.seconds * 0.4));
}

async function measure(bench: Bench, site: Site, observe: live.Observer, service?: Landfall) {
  const { transactions } = await warmUp(bench, site, observe);
  const cpu = cpuMeter(bench, service);
  const delays = await live.liveLoad(bench, site, observe, live.forSeconds(bench.options.seconds));
  const figures = { ...delays, ...cpu(delays.transactions * live.TRANSACTION_ROWS) };
  return { figures, rows: (transactions + figures.transactions) * live.TRANSACTION_ROWS };
}

async function timeLandfall(bench: Bench) {
  await using site = await createSite(bench, RANKINGS);
  const service = site.start(['run'], 'latency');
  await service.ready();
  const { figures } = await measure(bench, site, live.cleanRowObserver(site), service);
  await service.stop();
  await site.check();
  return figures;
}

async function timeDebezium(bench: Bench, tuning: Tuning) {
  await using site = await createSite(bench, RANKINGS);
  await using connector = await startConnector(bench, site, tuning, FOR_LATENCY);
  return await withKafka(site.kafka, async (client) => {
    const [fetcher, positions] = [new Fetcher(client, connector.topic), new Map([[0, 0]])];
    const { figures, rows } = await measure(bench, site, async () => {
      const { records } = await fetcher.fetch(positions, 100);
      // Parsing whole events would take CPU from the side that is measured.
      return records.map(({ value }) => {
        const at = value!.indexOf(ID_FOLLOWS) + ID_FOLLOWS.length;
        return parseInt(value!.toString('latin1', at, at + 20));
      });
    });
    assert.equal(positions.get(0), rows, 'Debezium has not published one event for each row.');
    connector.worker.warm = true;
    return figures;
  });
}

async function* run(bench: Bench) {
  const tunings = bench.options.debezium ? TUNINGS : [];
  for (const tuning of tunings)
    if (!(await bench.peers.worker(tuning)).warm) await timeDebezium(bench, tuning);
  for (;;) {
    bench.record('latency', await timeLandfall(bench));
    for (const tuning of tunings) bench.record(`latency-${tuning}`, await timeDebezium(bench, tuning));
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
  ],
  method: ({ seconds }) =>
    `Transactions of ${live.TRANSACTION_ROWS} rankings on a fixed schedule for ${seconds} s, after ${show(seconds * 0.4)} s untimed. ` +
    `Each is timed from its commit's acknowledgement until its last row is seen: by a query every ${live.LOOK_MS} ms for \`landfall run\`, by a waiting fetch for Debezium. ` +
    describeTuning(FOR_LATENCY),
};
