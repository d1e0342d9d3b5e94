import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { expect, it, vi } from 'vitest';

const require = createRequire(import.meta.url);
const SOURCE = join(dirname(require.resolve('kafkajs')), 'src');

const filesUnder = (...folders: string[]) =>
  folders
    .flatMap((folder) =>
      readdirSync(join(SOURCE, folder), { recursive: true }).map((file) =>
        join(SOURCE, folder, String(file)),
      ),
    )
    .filter((file) => file.endsWith('.js'))
    .sort();

it('runs on the very kafkajs that src/kafka/internals was written against', () => {
  const digest = createHash('sha256');
  for (const file of filesUnder('network', 'protocol', 'broker/saslAuthenticator'))
    digest.update(readFileSync(file));
  // If this fails, read what changed in those folders against wire.ts and protocol.ts before you update it.
  expect(digest.digest('hex')).toBe('ba1f6d0ef60812f226bf973537149e3aff287dc522cea6df62f3eff329b13ff0');
});

it('still needs the patch: kafkajs polls a request queue that is empty', () => {
  vi.useFakeTimers();
  try {
    const RequestQueue = require('kafkajs/src/network/requestQueue');
    const queue = new RequestQueue({ logger: console });
    const checks = vi.spyOn(queue, 'checkPendingRequests');
    queue.checkPendingRequests();
    for (let turn = 0; turn < 100; turn++) vi.runOnlyPendingTimers();
    expect(checks.mock.calls.length).toBeGreaterThan(100);
  } finally {
    vi.useRealTimers();
  }
});
