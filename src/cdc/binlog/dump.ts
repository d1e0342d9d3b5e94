import { randomInt } from 'node:crypto';
import { createConnection } from 'mysql2';
import { Bell, onAbort } from '../../common/lifecycle.js';
import { addressOf, clientOptions, cut, type MysqlSettings } from '../../mysql/connection.js';
import { explain } from '../../mysql/errors.js';
import { socketOf } from '../../mysql/internals/socket.js';
import { EVENT, eventOf, type BinlogEvent } from './event.js';
import { GtidSet } from './gtid-set.js';
import { sendRaw } from './internals/raw-packets.js';

export type StartAt = { gtidSet: string } | { file: string; position: number };

const HEARTBEAT_NS = 2e9;
const SILENCE_MS = 10_000;
/** The socket is paused while this much waits to be handled. */
const QUEUE_BYTES = 256 * 1024;
const [COM_BINLOG_DUMP, COM_BINLOG_DUMP_GTID] = [0x12, 0x1e];
const [OK, ERROR] = [0, 0xff];

// The variables were renamed in 8.0.26. Naming any checksum tells the server that we can step over them.
// While we pause, the server waits for net_write_timeout.
const SET_UP = `SET @master_heartbeat_period = ${HEARTBEAT_NS}, @source_heartbeat_period = ${HEARTBEAT_NS},
  @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', net_write_timeout = 3600`;

function dumpCommand(start: StartAt): Buffer {
  const int = (value: number, length: number): Buffer => {
    const bytes = Buffer.alloc(length);
    bytes.writeUIntLE(value, 0, Math.min(length, 6));
    return bytes;
  };
  // A random id cannot collide with another reader's.
  const flagsAndId = [int(0, 2), int(randomInt(2 ** 30, 2 ** 32), 4)];
  if ('file' in start) {
    const { file, position } = start;
    return Buffer.concat([int(COM_BINLOG_DUMP, 1), int(position, 4), ...flagsAndId, Buffer.from(file)]);
  }
  const set = new GtidSet(start.gtidSet).encode();
  const noFile = [int(0, 4), int(4, 8)];
  return Buffer.concat([int(COM_BINLOG_DUMP_GTID, 1), ...flagsAndId, ...noFile, int(set.length, 4), set]);
}

function errorIn(payload: Buffer): Error {
  if (payload[0] !== ERROR) return new Error('the server ended the binlog');
  const [errno, sqlState] = [payload.readUInt16LE(1), payload.toString('ascii', 4, 9)];
  return Object.assign(new Error(payload.toString('utf8', 9)), { errno, sqlState });
}

/**
 * The binlog's events, as many at a time as have arrived, over a connection of their own. It ends when the
 * signal fires, throws when the server refuses or falls silent, and never reconnects.
 */
export async function* dumpBinlog(
  settings: MysqlSettings,
  start: StartAt,
  signal: AbortSignal,
): AsyncGenerator<BinlogEvent[]> {
  const command = dumpCommand(start);
  const client = createConnection(clientOptions(settings));
  const arrived = new Bell();
  let queue: BinlogEvent[] = [];
  let [queuedBytes, checksumBytes] = [0, 0];
  let failure: unknown;
  const fail = (error: unknown): void => {
    failure ??= error;
    arrived.ring();
  };
  const receive = (payload: Buffer): void => {
    if (payload[0] !== OK) return fail(errorIn(payload));
    const event = eventOf(payload.subarray(1), checksumBytes);
    // A file's first event ends with the algorithm of the file's checksums, and room for its own.
    if (event.type === EVENT.FORMAT) checksumBytes = payload.at(-5) === 0 ? 0 : 4;
    if (queue.push(event) === 1) arrived.ring();
    if ((queuedBytes += payload.length) > QUEUE_BYTES) socketOf(client).pause();
  };
  client.on('error', fail);
  client.query(SET_UP, (error) =>
    // mysql2 is still busy with the answer until this returns.
    error ? fail(error) : queueMicrotask(() => sendRaw(client, command, receive)),
  );
  const forget = onAbort(signal, () => cut(client));
  try {
    while (!signal.aborted) {
      if (queue.length > 0) {
        const events = queue;
        [queue, queuedBytes] = [[], 0];
        socketOf(client).resume();
        yield events;
        continue;
      }
      if (failure) throw explain(failure, addressOf(settings));
      // One large event may take long to arrive, so it is bytes that count.
      const heard = socketOf(client).bytesRead;
      await arrived.wait(signal, SILENCE_MS);
      if (queue.length === 0 && socketOf(client).bytesRead === heard)
        fail(new Error('the binlog fell silent'));
    }
  } finally {
    forget();
    cut(client);
  }
}

/** When a binlog file was begun. After a reset, a file of the same name has another time. */
export async function readFileStart(settings: MysqlSettings, file: string): Promise<number | undefined> {
  for await (const events of dumpBinlog(settings, { file, position: 4 }, new AbortController().signal)) {
    const format = events.find(({ type }) => type === EVENT.FORMAT);
    if (format) return format.timestamp;
  }
  return undefined;
}
