// A program that uses the client libraries itself, and embeds Landfall. It prints which of their functions
// were replaced, added or removed by the time that Landfall had synced a row.
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';

const require = createRequire(import.meta.url);
const SOURCES = { kafkajs: 'src', avsc: 'lib', mysql2: 'lib' };

/** The exports of every file of the libraries, public or not. */
function loadAll() {
  return Object.entries(SOURCES).flatMap(([library, folder]) => {
    const root = require.resolve
      .paths(library)
      .map((path) => join(path, library))
      .find(existsSync);
    const files = readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' });
    return files
      .filter((file) => file.endsWith('.js'))
      .map((file) => [`${library}/${file}`, require(join(root, folder, file))]);
  });
}

/** Every function and accessor that can be reached from the roots, by the first path that leads to it. */
function functionsOf(roots) {
  const [found, seen, queue] = [new Map(), new Set(), [...roots]];
  for (const [path, owner] of queue) {
    if (Object(owner) !== owner || ArrayBuffer.isView(owner) || seen.has(owner)) continue;
    seen.add(owner);
    for (const key of Reflect.ownKeys(owner)) {
      const descriptor = Object.getOwnPropertyDescriptor(owner, key);
      const [value, get] = ['value', 'get'].map((part) => descriptor[part]);
      if (get || typeof value === 'function') found.set(`${path}.${String(key)}`, get ?? value);
      queue.push([`${path}.${String(key)}`, value]);
    }
  }
  return found;
}

const roots = [...Object.keys(SOURCES).map((library) => [library, require(library)]), ...loadAll()];
const before = functionsOf(roots);
const { startLandfall } = await import(process.argv[2]);
const landfall = startLandfall({ only: ['reader', 'processors'] });
await once(process.stdin.resume(), 'end');
const after = functionsOf(roots);
await landfall.stop();
const changed = [...new Set([...before.keys(), ...after.keys()])].filter(
  (path) => before.get(path) !== after.get(path),
);
console.log(JSON.stringify({ watched: before.size, changed }));
