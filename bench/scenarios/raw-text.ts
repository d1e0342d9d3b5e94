// What the reader gains by copying text from the binlog into Avro without decoding it.
import { pathToFileURL } from 'node:url';
import { packageFile } from '../../src/common/package-file.js';
import { TopicAdmin } from '../../src/kafka/admin.js';
import { withKafka } from '../../src/kafka/client.js';
import type { Bench, Scenario } from '../support/bench.js';
import { cpuSeconds, poll } from '../support/measure.js';
import { show } from '../support/report.js';
import { createSite } from '../support/site.js';
import { RANKINGS } from '../support/workloads.js';

/** The untimed rows that come first, as a share of the timed ones. */
const LEAD_IN = 0.25;
const SIDES = {
  'raw-text': {},
  'decoded-text': {
    NODE_OPTIONS: `--import=${pathToFileURL(packageFile('bench/support/decode-raw-text.js')).href}`,
  },
};

async function* run(bench: Bench) {
  const [leadIn, total] = [bench.options.rows * LEAD_IN, bench.options.rows * (1 + LEAD_IN)];
  await using site = await createSite(bench, RANKINGS);
  await site.checkpoint();
  await site.query('CREATE TEMPORARY TABLE marked SELECT * FROM landfall_checkpoint');
  await site.fill(total);

  async function time(side: string, env: NodeJS.ProcessEnv, admin: TopicAdmin) {
    await site.query('REPLACE INTO landfall_checkpoint SELECT * FROM marked');
    const before = await admin.length(site.topic);
    const reader = site.start(['run', '--only', 'reader'], side, env);
    const reach = (goal: number) =>
      poll(bench.signal, `${goal} events`, 25, async () => {
        reader.requireRunning();
        const count = (await admin.length(site.topic)) - before;
        return count >= goal ? { count, cpu: cpuSeconds(reader.pid) } : undefined;
      });
    const [from, to] = [(await reach(leadIn))!, (await reach(total))!];
    await reader.stop();
    if (to.count !== total || from.count === total)
      throw new Error(
        `${side} gave ${from.count} and then ${to.count} of ${total} events. Give more --rows.`,
      );
    bench.record(side, { cpu: (1e6 * (to.cpu - from.cpu)) / (to.count - from.count) });
  }

  for (;;) {
    for (const [side, env] of Object.entries(SIDES))
      await withKafka(site.kafka, (client) => time(side, env, new TopicAdmin(client)));
    yield;
  }
}

export const rawText: Scenario = {
  name: 'raw-text',
  run,
  lines: () => [
    {
      measure: "The reader's CPU time",
      figure: 'raw-text.cpu',
      unit: 'µs a row',
      beside: ['with text decoded', 'decoded-text.cpu'],
      target: { atMost: 0.9 },
    },
  ],
  method: ({ rows }) =>
    `User and system time of \`run --only reader\` over the same ${show(rows)} rankings, after ${show(rows * LEAD_IN)} untimed, with and without the raw-text writer of src/events/internals.`,
};
