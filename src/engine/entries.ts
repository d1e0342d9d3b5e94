import { keyOf, type Row } from '../mysql/rows.js';
import type { Pipeline } from './pipeline.js';

function trimmedKey(pipeline: Pipeline, given: Row, columns: string[]): string {
  const row = pipeline.complete?.(given) ?? given;
  const parts: Row = {};
  for (const name of columns) {
    const value = row[name] ?? null;
    parts[name] = typeof value === 'string' ? value.trim() || null : value;
  }
  return keyOf(parts, columns);
}

export function identityOf(pipeline: Pipeline, row: Row): string {
  return trimmedKey(pipeline, row, pipeline.identity);
}

export function partitionKeyOf(pipeline: Pipeline, row: Row): string {
  return trimmedKey(pipeline, row, pipeline.partitionBy);
}

export function sameIdentity(pipeline: Pipeline, a: Row, b: Row): boolean {
  // Building keys is the slow way, and only `complete` can tell rows with equal columns apart.
  if (!pipeline.complete && pipeline.identity.every((name) => a[name] === b[name])) return true;
  return identityOf(pipeline, a) === identityOf(pipeline, b);
}
