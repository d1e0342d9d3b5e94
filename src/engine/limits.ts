export { MAX_BATCH_BYTES, MAX_ROW_BYTES } from '../mysql/select-rows.js';

export const MAX_JSON_DEPTH = 64;

/** A batch holds its locks until it commits, so it is kept small. */
export const MAX_BATCH_ROWS = 1000;

/** While live rows arrive, a snapshot or a replay takes this many rows at a time, and then rests this many times as long. */
export const GIVING_WAY = { rows: 100, rest: 3 };
