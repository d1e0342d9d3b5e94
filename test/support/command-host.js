// Runs the built `landfall` command again and again in one process. See reused-processes.ts.
const MAIN = new URL('../../dist/cli/main.js', import.meta.url);
const exit = process.exit.bind(process);
let runs = 0;
let exitTimer;

// `status` ends this way in case a connection is stuck. If none is, the process can serve again.
process.exit = (code) => (code === undefined ? (exitTimer = setTimeout(exit, 100).unref()) : exit(code));

async function run({ args, env, cwd, endMark }) {
  process.argv.splice(2, Infinity, ...args);
  process.chdir(cwd);
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, env);

  // A command has ended when its process would: once nothing is left to wait for.
  let returned = false;
  process.once('beforeExit', () => {
    if (!returned) return;
    clearTimeout(exitTimer);
    const mark = `${endMark}${process.exitCode ?? 0}\n`;
    process.exitCode = undefined;
    process.stdout.removeAllListeners('error');
    process.once('message', (command) => void run(command));
    process.stdout.write(mark);
    process.stderr.write(mark);
  });
  // The query makes Node run this one module anew. All that it imports stays loaded.
  await import(`${MAIN.href}?${runs++}`);
  returned = true;
}

process.once('message', (command) => void run(command));
