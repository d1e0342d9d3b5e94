// Python's clients judge what Landfall writes, since they share no code with it.
import { execFile, spawnSync } from 'node:child_process';
import { promisify } from 'node:util';
import { packageFile } from '../../src/common/package-file.js';

export const PYTHON = process.env.LANDFALL_TEST_PYTHON ?? 'python3';

/** Whether to skip the tests that need these modules. In CI they fail instead. */
export function lacksPython(...modules: string[]) {
  return !process.env.CI && spawnSync(PYTHON, ['-c', `import ${modules.join()}`]).status !== 0;
}

/** Runs a script of test/support. It gives the lines of standard output, and standard error. */
export async function python(script: string, args: string[], input: string[] = []) {
  const command = [packageFile(`test/support/${script}`), ...args];
  const running = promisify(execFile)(PYTHON, command, { maxBuffer: 2 ** 28 });
  running.child.stdin!.end(input.join('\n'));
  const { stdout, stderr } = await running;
  return { lines: stdout.split('\n').slice(0, -1), stderr };
}
