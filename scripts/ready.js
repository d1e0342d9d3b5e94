// Lets `npm start` and `npm test` work on a fresh clone: installs when the lock file is newer than
// node_modules, then compiles. Type errors are left to `npm run typecheck`.
import { execSync } from 'node:child_process';
import { statSync } from 'node:fs';

/** @param {string} path */
const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  execSync('npm ci --include=dev --ignore-scripts --no-audit --no-fund', { stdio: ['ignore', 2, 2] });
}
execSync('npm run --silent build -- --noCheck', { stdio: ['ignore', 2, 2] });
