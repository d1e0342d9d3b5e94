import { readFileSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';
import { Command, CommanderError } from 'commander';
import { LandfallError, UsageError } from '../common/errors.js';
import { packageFile } from '../common/package-file.js';
import { printable } from '../common/text.js';

const { version, description } = JSON.parse(readFileSync(packageFile('package.json'), 'utf8')) as Record<
  string,
  string
>;
const program = new Command('landfall').description(description!).version(version!).exitOverride();

// V8 lets a heap grow fourfold between collections where memory is plentiful.
setFlagsFromString('--heap-growing-percent=100');

const COMMANDS: Record<string, () => Promise<(program: Command) => void>> = {
  demo: async () => (await import('./demo.js')).addDemoCommand,
  stack: async () => (await import('./stack.js')).addStackCommand,
  migrate: async () => (await import('./migrate.js')).addMigrateCommand,
  doctor: async () => (await import('./doctor.js')).addDoctorCommand,
  run: async () => (await import('./run.js')).addRunCommand,
  import: async () => (await import('./import.js')).addImportCommand,
  reconcile: async () => (await import('./reconcile.js')).addReconcileCommand,
  snapshot: async () => (await import('./snapshot.js')).addSnapshotCommand,
  replay: async () => (await import('./replay.js')).addReplayCommand,
  undo: async () => (await import('./undo.js')).addUndoCommand,
  restore: async () => (await import('./restore.js')).addRestoreCommand,
  verify: async () => (await import('./verify.js')).addVerifyCommand,
  status: async () => (await import('./status.js')).addStatusCommand,
  lag: async () => (await import('./lag.js')).addLagCommand,
  pause: async () => (await import('./pause.js')).addPauseCommand,
  resume: async () => (await import('./pause.js')).addResumeCommand,
  'test-alert': async () => (await import('./test-alert.js')).addTestAlertCommand,
  trace: async () => (await import('./trace.js')).addTraceCommand,
  tail: async () => (await import('./tail.js')).addTailCommand,
  archive: async () => (await import('./archive.js')).addArchiveCommand,
  prune: async () => (await import('./prune.js')).addPruneCommand,
  forget: async () => (await import('./forget.js')).addForgetCommand,
  problems: async () => (await import('./problems.js')).addProblemsCommand,
  scrape: async () => (await import('./scrape.js')).addScrapeCommand,
  enrich: async () => (await import('./enrich.js')).addEnrichCommand,
  salaries: async () => (await import('./salaries.js')).addSalariesCommand,
};

// Loading a command loads its libraries, so only the one that was asked for is loaded.
const asked = Object.keys(COMMANDS).filter((name) => name === process.argv[2]);
for (const name of asked.length > 0 ? asked : Object.keys(COMMANDS)) (await COMMANDS[name]!())(program);

// Whoever reads the output has had enough, as `head` does.
process.stdout.on('error', () => process.exit());

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
  else {
    console.error(
      error instanceof LandfallError ? error.message.split('\n').map(printable).join('\n') : error,
    );
    process.exitCode = error instanceof UsageError ? 2 : 1;
  }
}
