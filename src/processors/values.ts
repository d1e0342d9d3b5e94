import { quoted } from '../common/text.js';
import type { Row, Value } from '../mysql/rows.js';
import { MAX_JSON_DEPTH } from '../engine/limits.js';
import type { Notes } from '../engine/pipeline.js';

/** Trimmed, and null if blank. */
export function text(value: Value | undefined): string | null {
  return value === null || value === undefined ? null : String(value).trim() || null;
}

export type Payload = Record<string, unknown>;

export function isObject(value: unknown): value is Payload {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function nestsDeeper(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levels === 0 || Object.values(value).some((inner) => nestsDeeper(inner, levels - 1));
}

/** Crawlers that encode twice store the object as a JSON string. Undefined if it is not JSON. */
export function parsePayload(stored: Value | undefined): unknown {
  let value: unknown = Buffer.isBuffer(stored) ? stored.toString() : stored;
  try {
    while (typeof value === 'string') value = JSON.parse(value);
    return value;
  } catch {
    return undefined;
  }
}

/** The object in a JSON column. Anything else parks the row. */
export function payloadOf(row: Row, column: string, notes: Notes): Payload {
  const payload = parsePayload(row[column]);
  if (!isObject(payload)) {
    notes.reject(
      column,
      'not-an-object',
      `The payload is ${quoted(row[column] ?? 'NULL')}. Store a JSON object.`,
    );
  }
  if (nestsDeeper(payload, MAX_JSON_DEPTH)) {
    notes.reject(
      column,
      'too-deep',
      `The payload nests deeper than the limit of ${MAX_JSON_DEPTH} levels. Flatten it.`,
    );
  }
  return payload;
}

/** A field by its name, or by a path with dots. A path that meets a list is followed through each element. */
export function fieldOf(value: unknown, path: string): unknown {
  if (Array.isArray(value)) return value.map((element) => fieldOf(element, path));
  if (!isObject(value)) return undefined;
  if (Object.hasOwn(value, path)) return value[path];
  const dot = path.indexOf('.');
  return dot < 0 ? undefined : fieldOf(fieldOf(value, path.slice(0, dot)), path.slice(dot + 1));
}

/** A field as text: a number is spelt out and a list is joined. An object is left out, with a warning. */
export function fieldText(payload: Payload, path: string, notes: Notes): string | null {
  const value = fieldOf(payload, path);
  if (typeof value === 'string') return value.trim() || null;
  const parts: unknown[] = [value].flat(MAX_JSON_DEPTH);
  if (parts.some(isObject)) {
    const message = `${quoted(value)} holds an object where text was expected. Map the field to a path inside it.`;
    notes.warn(path, 'not-understood', message);
  }
  return parts.flatMap((part) => (isObject(part) ? [] : (text(part as Value) ?? []))).join(', ') || null;
}
