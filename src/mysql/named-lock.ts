import { createHash } from 'node:crypto';
import { sleep, together } from '../common/lifecycle.js';
import { Connection, type MysqlSettings } from './connection.js';

/** A holder that falls silent for this long loses its lock. */
const SILENCE_SECONDS = 10;

/** Lock names are shared by the whole server and hold 64 characters. */
export function lockName({ database }: MysqlSettings, name: string): string {
  return `landfall:${createHash('md5').update(`${database}/${name}`).digest('hex')}`;
}

export interface LockOptions {
  signal: AbortSignal;
  /** Whether to wait for another holder, or give up at once. */
  wait: boolean;
  onWaiting?: () => void;
}

/**
 * Runs the work while no other instance of this deployment does, and says whether it ran.
 * If the lock is lost, the work's signal fires and the call rejects. Statements on the
 * work's connection fail once the lock is lost, so a deposed holder cannot write through it.
 */
export async function withLock(
  settings: MysqlSettings,
  name: string,
  { signal, wait, onWaiting }: LockOptions,
  work: (signal: AbortSignal, connection: Connection) => Promise<void>,
): Promise<boolean> {
  const connection = await Connection.open(settings);
  const take = async (seconds: number): Promise<boolean> => {
    const [lock] = await connection.rows('SELECT GET_LOCK(?, ?) AS taken', [
      lockName(settings, name),
      seconds,
    ]);
    return lock?.taken === 1;
  };
  try {
    await connection.run(`SET wait_timeout = ${SILENCE_SECONDS}`);
    if (!(await take(0))) {
      if (!wait) return false;
      onWaiting?.();
      while (!signal.aborted && !(await take(1)));
    }
    if (signal.aborted) return false;
    const finished = new AbortController();
    const keepAlive = async (): Promise<void> => {
      while (!finished.signal.aborted) {
        await connection.run('DO 0');
        await sleep(2000, finished.signal);
      }
    };
    await together([(held) => work(held, connection).finally(() => finished.abort()), keepAlive], signal);
    // Closing would free the lock too, but only after the caller may have asked for it again.
    await connection.run('DO RELEASE_ALL_LOCKS()');
    return true;
  } finally {
    connection.close();
  }
}
