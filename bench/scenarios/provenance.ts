// What provenance costs a drain, in time and in space.
import { pathToFileURL } from 'node:url';
import { packageFile } from '../../src/common/package-file.js';
import { eachRound, type Scenario } from '../support/bench.js';
import { createSite } from '../support/site.js';
import { RANKINGS } from '../support/workloads.js';
import { drainSite } from './drain.js';

const WITHOUT = {
  NODE_OPTIONS: `--import=${pathToFileURL(packageFile('bench/support/without.js')).href}?provenance`,
};

let rounds = 0;

export const provenance: Scenario = {
  name: 'provenance',
  run: eachRound(async (bench) => {
    const { rows } = bench.options;
    const sides = ['provenance', 'no-provenance'];
    // Neither side always has the fresher servers.
    for (const side of rounds++ % 2 ? sides.toReversed() : sides) {
      await using site = await createSite(bench, RANKINGS);
      const drained = await drainSite(site, rows, side, side === 'provenance' ? undefined : WITHOUT);
      // A record's other columns and InnoDB's header take 62 bytes.
      const [{ bytes }] = await site.query(
        'SELECT SUM(LENGTH(versions) + LENGTH(pipeline) + LENGTH(clean_table) + 62) AS bytes FROM landfall_provenance',
      );
      bench.record(side, { ...drained, bytes: bytes / rows });
    }
  }),
  lines: () => [
    {
      measure: 'Draining with provenance',
      figure: 'provenance.rate',
      unit: 'rows/s',
      beside: ['without', 'no-provenance.rate'],
      target: { atLeast: 0.95 },
    },
    { measure: 'Provenance', figure: 'provenance.bytes', unit: 'bytes a row', target: { atMost: 32 } },
  ],
  method: () => 'As `drain`, in turns with a build whose sinks neither read nor record provenance.',
};
