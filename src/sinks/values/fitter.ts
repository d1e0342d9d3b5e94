import type { Column } from '../../mysql/catalog.js';
import type { Value } from '../../mysql/rows.js';

/** How a fitter reports what it could not store exactly. The value is put before the message. */
export interface Report {
  /** The table and the column. */
  field: string;
  /** The value is stored with a loss. Text in a key is never cut or changed: the row is parked instead. */
  lose(cause: string, message: string): void;
  reject(cause: string, message: string): null;
}

/** Spells a value, which is not null, as its column will give it back. */
export type Fitter = (value: unknown, column: Column, report: Report) => Value;

export function wrongType(report: Report, wanted: string): null {
  return report.reject('wrong-type', `cannot be stored in ${report.field}, which takes ${wanted}.`);
}
