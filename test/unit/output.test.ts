import { afterEach, expect, it, vi } from 'vitest';
import { printLook } from '../../src/cli/output.js';

afterEach(() => void vi.restoreAllMocks());

it.each([false, true])('prints JSON that cannot steer a terminal, and parses back (watch: %s)', (watch) => {
  const log = vi.spyOn(console, 'log').mockImplementation(() => {});
  const look = { at: '2026-01-01T00:00:00.000Z', group: 'a\x1b[2Jb\x9b2Jc\u202ed' };
  printLook(look, () => '', { json: true, watch });

  const printed = String(log.mock.calls[0]![0]);
  for (const control of ['\x1b', '\x9b', '\u202e']) expect(printed).not.toContain(control);
  expect(JSON.parse(printed)).toEqual(look);
  expect(printed.includes('\n')).toBe(!watch);
});
