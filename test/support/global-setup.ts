import type {} from 'vitest';
import type { TestProject } from 'vitest/node';
import { requireServers, startKafka, startMysql } from './servers.js';

declare module 'vitest' {
  interface ProvidedContext {
    /** An admin account, with no database. */
    mysqlUrl: string;
    kafkaBrokers: string;
  }
}

/** Every test creates some forty tables. Nothing kills this server, so they need neither files nor syncs of their own. */
const QUICK_MYSQL = [
  '--innodb-buffer-pool-size=512M',
  '--innodb-file-per-table=OFF',
  '--innodb-flush-log-at-trx-commit=0',
  '--innodb-doublewrite=OFF',
  '--sync-binlog=0',
  // A test of doctor counts the rows that are read. Nothing else needs measuring.
  '--performance-schema-instrument=%=OFF',
  '--performance-schema-instrument=wait/io/table/%=COUNTED',
];

/** One MySQL and one Kafka for all integration tests, unless the environment names running ones. */
export default async function setup(project: TestProject) {
  const { LANDFALL_TEST_MYSQL_URL: mysqlUrl, LANDFALL_TEST_KAFKA_BROKERS: kafkaBrokers } = process.env;
  if (!mysqlUrl && !kafkaBrokers) await requireServers();
  const [mysql, kafka] = await Promise.all([
    mysqlUrl ? undefined : startMysql({ args: QUICK_MYSQL }),
    kafkaBrokers ? undefined : startKafka(),
  ]);
  project.provide('mysqlUrl', mysql?.url ?? mysqlUrl!);
  project.provide('kafkaBrokers', kafka?.brokers ?? kafkaBrokers!);
  return async () => {
    await Promise.all([mysql?.dispose(), kafka?.dispose()]);
  };
}
