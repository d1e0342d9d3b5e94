import type { Session } from '../../mysql/session.js';
import { RANGES, slotOf, type Bucket } from './history.js';
import type { HistoryStore } from './keeper.js';

const WEEK_MS = RANGES['1w'].stepSeconds * RANGES['1w'].slots * 1000;
const ROWS_A_STATEMENT = 500;

/** Every instance measures the same deployment, so it does not matter whose bucket is written last. */
export function mysqlStore(db: Session): HistoryStore {
  return {
    saveEveryMs: 30_000,

    async load() {
      const rows = await db.rows<Omit<Bucket, 'marks'> & { marks: string }>(
        `SELECT subject, step_seconds AS stepSeconds, at_ms AS at, peak_lag AS \`lag\`, mean_rate AS rate,
                rate_seconds AS seconds, peak_delay_ms AS delayMs, marks
         FROM landfall_history WHERE at_ms > ?`,
        [Date.now() - WEEK_MS],
      );
      return rows.map((row) => ({ ...row, marks: row.marks.split(',').filter(Boolean) }));
    },

    async save(changed) {
      const rows = changed.map((bucket) => {
        const { subject, stepSeconds, at, lag, rate, seconds, delayMs, marks } = bucket;
        return [
          subject,
          stepSeconds,
          slotOf(bucket),
          Math.round(at),
          lag,
          rate,
          seconds,
          delayMs,
          marks.join(),
        ];
      });
      for (let from = 0; from < rows.length; from += ROWS_A_STATEMENT) {
        await db.run(
          `REPLACE INTO landfall_history (subject, step_seconds, slot, at_ms, peak_lag, mean_rate, rate_seconds,
             peak_delay_ms, marks) VALUES ?`,
          [rows.slice(from, from + ROWS_A_STATEMENT)],
        );
      }
    },
  };
}
