import type { Command } from 'commander';
import { migrate } from '../service/migrate.js';
import { withDeployment } from './context.js';
import { printJson } from './output.js';

export function addMigrateCommand(program: Command): void {
  program
    .command('migrate')
    .description('create whatever databases, tables and topics are missing')
    .option('--json', 'print JSON')
    .action(({ json }: { json?: boolean }) =>
      withDeployment({ migrated: false }, async ({ settings }) => {
        const migrated = await migrate(settings);
        if (json) return printJson(migrated);
        const lines = [
          ...migrated.databases.map((name) => `Created the database ${name}.`),
          ...migrated.migrations
            .slice(-1)
            .map((version) => `Brought Landfall's own tables to version ${version}.`),
          ...migrated.tables.map((name) => `Created the table ${name}.`),
          ...migrated.topics.map((name) => `Created the topic ${name}.`),
        ];
        console.log(lines.join('\n') || 'Nothing was missing.');
        if (!settings.kafka) console.log('Topics were left out, because LANDFALL_KAFKA_BROKERS is not set.');
      }),
    );
}
