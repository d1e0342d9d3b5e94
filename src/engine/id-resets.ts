// A higher id means a later staging row only until the ids start again. These are the times when they did.
import type { TableName } from '../mysql/catalog.js';
import { NOW_MICROS } from '../mysql/clock.js';
import type { Session } from '../mysql/session.js';

const INSERT = 'INSERT INTO landfall_id_resets (table_schema, table_name, possible, reset_at, inferred_at)';
const ONCE = 'ON DUPLICATE KEY UPDATE possible = possible';

/** Records a reset that the binlog showed. It replaces the estimates that were made of it meanwhile. */
export async function recordIdReset(
  session: Session,
  { database, table, pipeline }: TableName & { pipeline?: { name: string } },
  at: number,
): Promise<void> {
  await session.run(`${INSERT} VALUES (?, ?, FALSE, ?, NULL) ON DUPLICATE KEY UPDATE inferred_at = NULL`, [
    database,
    table,
    at,
  ]);
  await session.run(
    `DELETE FROM landfall_id_resets
     WHERE table_schema = ? AND table_name = ? AND NOT possible AND reset_at < ? AND inferred_at >= ?`,
    [database, table, at, at],
  );
  if (!pipeline) return;
  // Otherwise a new row with the same id would pass for the parked row's correction.
  await session.run(
    `UPDATE landfall_problems SET gone = TRUE
     WHERE pipeline = ? AND kind = 'parked' AND NOT gone AND created_at <= FROM_UNIXTIME(? / 1000000)`,
    [pipeline.name, at],
  );
}

/** Records that the rows themselves show a reset between two times. */
export async function recordInferredIdReset(
  session: Session,
  { database, table }: TableName,
  [earliest, latest]: [number, number],
): Promise<void> {
  await session.run(`${INSERT} VALUES (?, ?, FALSE, ?, ?) ${ONCE}`, [database, table, earliest, latest]);
}

/** Records that the ids of one table, or of any, may have started again unseen, as in a gap or a failover. */
export async function recordPossibleIdReset(session: Session, name?: TableName): Promise<void> {
  await session.run(`${INSERT} VALUES (?, ?, TRUE, ${NOW_MICROS}, NULL) ${ONCE}`, [
    name?.database ?? '',
    name?.table ?? '',
  ]);
}
