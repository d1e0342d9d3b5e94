import type { Session } from './session.js';

/** The server's time in microseconds since 1970. Commit times in the binlog come from the same clock. */
export const NOW_MICROS = 'CAST(UNIX_TIMESTAMP(NOW(6)) * 1000000 AS SIGNED)';

export async function serverTime(session: Session): Promise<number> {
  const [row] = await session.rows<{ now: number }>(`SELECT ${NOW_MICROS} AS now`);
  return row!.now;
}
