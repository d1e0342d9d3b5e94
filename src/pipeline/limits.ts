/** A larger staging row is parked unread. */
export const MAX_ROW_BYTES = 8 * 2 ** 20;
export const MAX_JSON_DEPTH = 64;

/** A batch holds its locks until it commits, so it is kept small. */
export const MAX_BATCH_ROWS = 1000;
export const MAX_BATCH_BYTES = 16 * 2 ** 20;
