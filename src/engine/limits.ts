export { MAX_BATCH_BYTES, MAX_ROW_BYTES } from '../mysql/select-rows.js';

export const MAX_JSON_DEPTH = 64;

/** A batch holds its locks until it commits, so it is kept small. */
export const MAX_BATCH_ROWS = 1000;

/** Batches under way at once in a backlog: one in Node while another is in MySQL. */
export const LANES = 2;

/** Splits evenly, so that no batch is a small remainder. */
export function inBatches<T>(rows: T[]): T[][] {
  const count = Math.ceil(rows.length / MAX_BATCH_ROWS);
  const size = Math.ceil(rows.length / count);
  return Array.from({ length: count }, (_, index) => rows.slice(index * size, (index + 1) * size));
}
