import type { Command } from 'commander';
import { checkPartNames, needsKafka, PART_NAMES, runService } from '../service/service.js';
import { commaList } from '../settings/fields.js';
import { withDeployment } from './context.js';

export function addRunCommand(program: Command): void {
  program
    .command('run')
    .description('run the service until SIGINT or SIGTERM')
    .option('--only <parts>', `run only these, comma-separated: ${PART_NAMES.join(',')}`)
    .action((options: { only?: string }) => {
      const only =
        options.only === undefined ? undefined : checkPartNames(commaList.parse(options.only.toLowerCase()));
      return withDeployment({ kafka: needsKafka(only), migrated: false }, async (deployment, signal) => {
        await runService(deployment, { only, onReady: () => deployment.log.info('ready') }, signal);
        deployment.log.info('stopped');
      });
    });
}
