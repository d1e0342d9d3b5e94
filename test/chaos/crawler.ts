import { setTimeout } from 'node:timers/promises';
import { createConnection, type Connection } from 'mysql2/promise';
import type { Dice } from './dice.js';
import { batches, Expectation, type Batch } from './workload.js';

export async function connect(uri: string) {
  const options = { uri, dateStrings: true, multipleStatements: true, allowPublicKeyRetrieval: true };
  const connection = await createConnection(options);
  connection.on('error', () => undefined);
  await connection.query("SET time_zone = '+00:00', transaction_isolation = 'READ-COMMITTED'");
  return connection;
}

async function write(connection: Connection, id: number, { statements, onCommit }: Batch) {
  await connection.query('BEGIN');
  // After a COMMIT that got no answer, this tells whether it went through.
  const [mark] = await connection.query<any>('INSERT IGNORE INTO crawled_batches VALUES (?)', [id]);
  if (mark.affectedRows > 0) for (const statement of statements) await connection.query(statement);
  await connection.query(onCommit ? 'COMMIT' : 'ROLLBACK');
}

/** Writes each batch exactly once, whatever happens to MySQL, until the signal. */
export async function crawl(uri: string, dice: Dice, pauseMs: number, signal: AbortSignal) {
  const expected = new Expectation();
  let connection: Connection | undefined;
  let id = 0;
  for (const batch of batches(dice)) {
    if (signal.aborted) break;
    id++;
    for (let written = false; !written; await setTimeout(pauseMs)) {
      try {
        await write((connection ??= await connect(uri)), id, batch);
        written = true;
      } catch {
        connection?.destroy();
        connection = undefined;
      }
    }
    batch.onCommit?.(expected);
  }
  connection?.destroy();
  return expected;
}
