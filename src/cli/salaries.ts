import { Option, type Command } from 'commander';
import { stagesOf } from '../apify/context.js';
import { salaryBenchmarks, type Dimension } from '../apify/benchmarks.js';
import { withDeployment } from './context.js';
import { formatTable, printJson } from './output.js';

export function addSalariesCommand(program: Command): void {
  program
    .command('salaries')
    .description('quartiles of annual gross pay in euros, by occupational group and state')
    .addOption(new Option('--by <one>', 'group by only one of the two').choices(['group', 'state']))
    .option('--json', 'print JSON')
    .action((options: { by?: Dimension; json?: boolean }) =>
      withDeployment({}, async (deployment) => {
        const by: Dimension[] = options.by ? [options.by] : ['group', 'state'];
        const benchmarks = await salaryBenchmarks(stagesOf(deployment), by);
        if (options.json) return printJson({ benchmarks });
        if (benchmarks.length === 0) return console.log('There are no jobs yet.');
        const rows = benchmarks.map(({ occupationalGroup: group, state, jobs, salaries, q1, median, q3 }) => [
          ...by.map((name) => ({ group, state })[name]),
          ...[jobs, salaries, q1, median, q3],
        ]);
        console.log(formatTable([...by, 'jobs', 'with salary', 'q1', 'median', 'q3'], rows));
      }),
    );
}
