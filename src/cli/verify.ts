import type { Command } from 'commander';
import { counted, formatCount } from '../common/text.js';
import { verify, type Finding, type Verified } from '../drivers/verify/verify.js';
import { choosePipelines } from '../settings/deployment.js';
import { count } from './arguments.js';
import { showChange } from './changes.js';
import { withDeployment } from './context.js';
import { estimate, formatTable, printJson, printLines, Progress } from './output.js';

interface Options {
  repair?: boolean;
  examples: number;
  json?: boolean;
}

const COLUMNS = ['checked', 'missing', 'different', 'mislinked', 'pending', 'parked', 'unstorable'] as const;

function showFinding(finding: Finding): string[] {
  if (finding.kind === 'mislinked')
    return [
      `staging row ${finding.stagingId} points at ${finding.stored}, should point at ${finding.expected}`,
    ];
  if (finding.kind === 'unstorable')
    return [`staging row ${finding.stagingId} is marked done, but cannot be stored: ${finding.message}`];
  return showChange(finding);
}

function verdict(found: number, remaining: number, repair: boolean | undefined): string {
  const differences = counted(found, 'difference');
  if (found === 0) return 'The clean tables agree with staging.';
  if (!repair) return `Found ${differences}. \`landfall verify --repair\` mends them.`;
  return remaining === 0
    ? `Found and mended ${differences}.`
    : `Found ${differences}; ${formatCount(remaining)} could not be mended.`;
}

export function addVerifyCommand(program: Command): void {
  program
    .command('verify')
    .description('compare the clean tables with staging; needs no Kafka and takes no locks')
    .argument('[pipeline]', 'by default, all')
    .option('--repair', 'mend what it finds')
    .option('--examples <count>', 'how many findings of each kind to show', count, 10)
    .option('--json', 'print JSON')
    .action((name: string | undefined, { repair, examples, json }: Options) =>
      withDeployment({}, async ({ settings, db }, signal) => {
        const results: Verified[] = [];
        const progress = new Progress();
        for (const pipeline of choosePipelines(settings, name)) {
          const startedAt = Date.now();
          const onProgress = (checked: number, share: number): void =>
            progress.show(
              () => `${pipeline.name}: ${formatCount(checked)} rows, ${estimate(startedAt, share)}`,
            );
          results.push(
            await verify(db, pipeline, { repair, examples, signal, onProgress }).finally(() =>
              progress.clear(),
            ),
          );
        }
        const found = results.reduce((sum, one) => sum + one.missing + one.different + one.mislinked, 0);
        const remaining = repair ? results.reduce((sum, one) => sum + one.remaining!, 0) : found;
        if (remaining > 0) process.exitCode = 1;
        if (json) return printJson({ ok: remaining === 0, differences: found, pipelines: results });
        console.log(
          formatTable(
            ['pipeline', ...COLUMNS],
            results.map((one) => [one.pipeline, ...COLUMNS.map((column) => one[column])]),
          ),
        );
        const findings = results.flatMap((one) =>
          one.findings.flatMap(showFinding).map((line) => `${one.pipeline}: ${line}`),
        );
        printLines(['', ...findings, verdict(found, remaining, repair)]);
      }),
    );
}
