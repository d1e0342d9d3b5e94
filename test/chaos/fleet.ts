import { appendFileSync } from 'node:fs';
import type { TestDeployment } from '../support/deployment.js';

/** Two instances of the built command, the commands beside them, and whatever they did that no outage excuses. */
export class Fleet {
  readonly findings: string[] = [];
  readonly #instances;

  constructor(
    private readonly app: TestDeployment,
    private readonly logFile?: string,
  ) {
    this.#instances = [this.#start(), this.#start()];
    process.on('exit', () => this.#instances.forEach(({ child }) => child.kill('SIGKILL')));
  }

  #start() {
    return this.#spawn(['run', '--only', 'reader,processors,reconciler']);
  }

  #spawn(args: string[]) {
    const command = this.app.start(args);
    const { logFile } = this;
    if (logFile) command.child.stderr.on('data', (text) => appendFileSync(logFile, text));
    return command;
  }

  #checkLog(stderr: string) {
    const trace = stderr.split('\n').find((line) => /(^|\\n) {4}at /.test(line));
    if (trace) this.findings.push(`a stack trace in the log: ${trace}`);
  }

  /** Runs a command to its end, or kills it. The code of a killed one is null. */
  async command(args: string[], killAfterMs?: number) {
    const { child, exited } = this.#spawn(args);
    const timer = killAfterMs && setTimeout(() => child.kill('SIGKILL'), killAfterMs);
    const result = await exited;
    clearTimeout(timer);
    this.#checkLog(result.stderr);
    return result;
  }

  ready() {
    return Promise.all(this.#instances.map((instance) => instance.ready()));
  }

  /** Gives the way to start them again. */
  async end(signal: 'SIGTERM' | 'SIGKILL', which: number[]) {
    await Promise.all(
      which.map(async (index) => {
        const { child, stop, output } = this.#instances[index]!;
        if (child.exitCode !== null || child.signalCode !== null)
          this.findings.push('an instance ended by itself');
        // One that has logged nothing may not be listening for signals yet.
        const listening = output.stderr !== '';
        const { code, stderr } = await stop(signal);
        if (signal === 'SIGTERM' && listening && code !== 0)
          this.findings.push(`exit code ${code} after SIGTERM`);
        this.#checkLog(stderr);
      }),
    );
    return () => which.forEach((index) => (this.#instances[index] = this.#start()));
  }

  freeze(index: number) {
    const { child } = this.#instances[index]!;
    child.kill('SIGSTOP');
    return () => child.kill('SIGCONT');
  }
}
