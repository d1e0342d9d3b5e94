import { createHash } from 'node:crypto';

/** Names the recipe, and tells our keys from those that another writer made. */
export const KEY_PREFIX = 'lf1|';

const MAX_LENGTH = 255;

function part(value: string | number | null): string {
  if (typeof value === 'number') return String(value);
  if (value === null) return '\\N';
  return value.includes('|') || value.includes('\\') ? value.replace(/[\\|]/g, '\\$&') : value;
}

/** Different parts never give one key. A key past 255 characters keeps its start and ends in a digest. */
export function uniqueKey(parts: (string | number | null)[]): string {
  const key = KEY_PREFIX + parts.map(part).join('|');
  if (key.length <= MAX_LENGTH) return key;
  // No part is ever spelt with \H.
  const digest = `|\\H${createHash('sha256').update(key).digest('hex')}`;
  return key.slice(0, MAX_LENGTH - digest.length).toWellFormed() + digest;
}

/** `2026-08-31 12:00:00.500` gives `20260831120000.5`, whatever the column's precision. */
export function timePart(time: string | null): string | null {
  if (time === null) return null;
  const digits = time.replace(/[-: ]/g, '');
  return digits.includes('.') ? digits.replace(/\.?0*$/, '') : digits;
}
