// Given to `node --import`, this makes Landfall decode the binlog's text and hand strings to avsc.
import assert from 'node:assert';
import { register } from 'node:module';
import { isMainThread } from 'node:worker_threads';

if (isMainThread) register(import.meta.url);

/** @type {import('node:module').LoadHook} */
export async function load(url, context, next) {
  const loaded = await next(url, context);
  if (!url.endsWith('/events/internals/avro-types.js')) return loaded;
  const source = new TextDecoder().decode(/** @type {Uint8Array} */ (loaded.source));
  assert(source.includes('!isUtf8(bytes)'), 'The raw-text writer has changed.');
  return { ...loaded, source: source.replace('!isUtf8(bytes)', 'true') };
}
