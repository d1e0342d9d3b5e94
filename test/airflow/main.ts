// Runs each DAG once with a real Airflow, against the Apify stand-in and a scratch database.
// It needs `airflow` on the PATH, and LANDFALL_MYSQL_URL as `landfall stack env` prints it.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { packageFile } from '../../src/common/package-file.js';
import { createStagesDeployment, LINKEDIN, listings, LISTINGS } from '../support/apify-deployment.js';

assert(process.env.LANDFALL_MYSQL_URL, 'Set LANDFALL_MYSQL_URL to an account that may create a database.');
const mysqlUrl = process.env.LANDFALL_MYSQL_URL.replace(/(?<!\/)\/[^/]*$/, '');
await using d = await createStagesDeployment(
  { mysqlUrl },
  { env: { LANDFALL_APIFY_LINKEDIN_ACTOR: LINKEDIN } },
);

const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(LANDFALL|AIRFLOW)_/.test(name))),
  ...d.env,
  AIRFLOW_HOME: join(d.dir, 'airflow'),
  AIRFLOW__CORE__DAGS_FOLDER: packageFile('examples/airflow'),
  AIRFLOW__CORE__LOAD_EXAMPLES: 'false',
  PYTHONDONTWRITEBYTECODE: '1',
  AIRFLOW_LANDFALL_COMMAND: `"${process.execPath}" "${packageFile('bin/landfall.js')}"`,
  AIRFLOW_LANDFALL_HOME: d.dir,
};
const airflow = async (...args: string[]) =>
  (await promisify(execFile)('airflow', args, { env, maxBuffer: 2 ** 26 })).stdout;

console.log(`Airflow ${(await airflow('version')).trim().split('\n').at(-1)}`);
await airflow('db', 'migrate');
const portal = listings(40).map((item) => ({ ...item, company: 'Alpenstrom AG' }));
d.apify.actors[LISTINGS] = ({ mode }) => ({ items: mode === 'full' ? portal.slice(1) : portal, perLook: 15 });
d.apify.actors[LINKEDIN] = () => ({ items: [{ name: 'Alpenstrom AG', website: 'alpenstrom.example' }] });

for (const [dag, rows, expected] of [
  ['landfall_scrape_incremental', 'jobs', 40],
  ['landfall_scrape_full', 'listing_status', 1],
  ['landfall_enrich_details', 'descriptions', 39],
  ['landfall_enrich_info', 'companies WHERE company_url IS NOT NULL', 1],
] as const) {
  await airflow('dags', 'test', dag);
  await d.reconcile();
  assert.equal(await d.count(rows), expected, dag);
  console.log(`${dag} succeeded: ${expected} in ${rows}`);
}
