import { escape, escapeId } from 'mysql2';
import type { Value } from './rows.js';

export function ident(name: string): string {
  return escapeId(name, true);
}

export function qualified(database: string, table: string): string {
  return `${ident(database)}.${ident(table)}`;
}

/** Safe because every session of Landfall's sets its own character set and sql_mode. */
export function literal(value: Value | undefined): string {
  return escape(value);
}

export function list(values: readonly (Value | undefined)[]): string {
  return values.map(literal).join(',');
}

/** Ids past 2^53 are text, and MySQL would compare quoted ones as doubles. */
export function idList(ids: readonly (number | string)[]): string {
  return ids.map((id) => (typeof id === 'number' ? id : BigInt(id))).join(',');
}
