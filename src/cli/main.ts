import { readdirSync, readFileSync } from 'node:fs';
import { Command, CommanderError } from 'commander';
import { LandfallError, UsageError } from '../common/errors.js';
import { packageFile } from '../common/package-file.js';
import { printable } from '../common/text.js';

const { version, description } = JSON.parse(readFileSync(packageFile('package.json'), 'utf8')) as Record<
  string,
  string
>;
const program = new Command('landfall').description(description!).version(version!).exitOverride();

// Loading a command loads its libraries, so only the one that was asked for is loaded.
const files = readdirSync(import.meta.dirname).filter((name) => /(?<!^main|\.d)\.[jt]s$/.test(name));
const asked = files.filter((name) => name === `${process.argv[2]}.js`);
for (const file of asked.length > 0 ? asked : files) {
  const exported = (await import(`./${file}`)) as Record<string, (program: Command) => void>;
  for (const [name, add] of Object.entries(exported)) if (/^add\w+Command$/.test(name)) add(program);
}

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
