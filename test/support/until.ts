import { sleep } from '../../src/common/lifecycle.js';

/** Waits until the check gives something truthy, and gives that. A check that throws is tried again. */
export async function until<T>(
  check: () => T | Promise<T>,
  what: string | (() => string),
  timeoutMs = 60_000,
) {
  const deadline = Date.now() + timeoutMs;
  for (let cause: unknown, pause = 20; ; pause = Math.min(pause * 1.3, 200)) {
    try {
      const result = await check();
      if (result) return result;
    } catch (error) {
      cause = error;
    }
    if (Date.now() > deadline)
      throw new Error(`Gave up waiting for ${typeof what === 'string' ? what : what()}`, { cause });
    await sleep(pause);
  }
}
