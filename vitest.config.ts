import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

// The examples import the package by its name.
const resolve = { alias: { landfall: fileURLToPath(new URL('src/index.ts', import.meta.url)) } };
const onServers = { globalSetup: 'test/support/global-setup.ts', testTimeout: 240_000, hookTimeout: 120_000 };
/** Tests that break things, start servers of their own, or wait out real timeouts. */
const FAULTS = 'test/integration/faults-*.test.ts';

export default defineConfig({
  test: {
    maxWorkers: 3,
    projects: [
      { resolve, test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: 30_000 } },
      {
        resolve,
        test: {
          name: 'integration',
          include: ['test/integration/*.test.ts'],
          exclude: [FAULTS],
          ...onServers,
        },
      },
      { resolve, test: { name: 'faults', include: [FAULTS], ...onServers } },
    ],
  },
});
