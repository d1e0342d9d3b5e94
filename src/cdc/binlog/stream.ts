import { randomInt } from 'node:crypto';
import ZongJi, { type AnyBinlogEvent, type TableMapEvent } from '@vlasky/zongji';
import type { Connection as Client } from 'mysql2';
import { onAbort } from '../../common/lifecycle.js';
import { addressOf, clientOptions, cut, type MysqlSettings } from '../../mysql/connection.js';
import { explain } from '../../mysql/errors.js';
import { readInsertsRaw } from './internals/insert-reader.js';

/** Everything is called synchronously, in the binlog's order. */
export interface StreamListener {
  /** Asked before each statement's rows. Those of other tables are not decoded. */
  wants(database: string, table: string): boolean;
  /** `commitMicros` is the commit time of the transaction that the event belongs to. */
  event(event: AnyBinlogEvent, commitMicros: number): void;
  /** Rows went by that could not be read. */
  unreadable(reason: string): void;
}

export type StartAt = { gtidSet: string } | { filename: string; position: number };

interface Packet {
  buffer: Buffer;
  offset: number;
  end: number;
}

/** What we use of zongji's and mysql2's insides. zongji's version is pinned for it. */
interface Insides {
  connection: (Client & { _paused: boolean; handlePacket(packet?: Packet): void }) | null;
  ctrlConnection: Client | null;
  _skipSchema(database: string, table: string): boolean;
  _fetchTableInfo(event: TableMapEvent): void;
}

const HEARTBEAT_NS = 2e9;
const SILENCE_MS = 10_000;
const WATCH_MS = 2500;
// A packet has a status byte and a 19-byte header. In a GTID event, 42 bytes precede the commit time.
const [TYPE_AT, COMMIT_TIME_AT] = [5, 62];
const GTID_TYPES = [33, 34];
const TAGGED_GTID_TYPE = 42;

/** One connection to the binlog. It never reconnects. */
export class BinlogStream {
  readonly #zongji: ZongJi & Insides;
  #heardAt = Date.now();
  #paused = false;

  constructor(private readonly settings: MysqlSettings) {
    this.#zongji = new ZongJi(clientOptions(settings)) as ZongJi & Insides;
    readInsertsRaw(this.#zongji);
  }

  pause(): void {
    this.#paused = true;
    this.#zongji.connection?.pause();
  }

  resume(): void {
    [this.#paused, this.#heardAt] = [false, Date.now()];
    this.#zongji.connection?.resume();
  }

  get paused(): boolean {
    return this.#paused;
  }

  /** Nothing reaches the listener once the signal has fired, or after a failure. */
  follow(start: StartAt, listener: StreamListener, signal: AbortSignal): Promise<void> {
    const zongji = this.#zongji;
    return new Promise((resolve, reject) => {
      let [ended, decoding, commitMicros] = [false, false, 0];
      let forget = (): void => undefined;
      const end = (error?: Error): void => {
        if (ended) return;
        ended = true;
        clearInterval(watchdog);
        forget();
        const sockets = [zongji.connection, zongji.ctrlConnection];
        zongji.stop();
        for (const client of sockets) if (client) cut(client);
        if (error) reject(error);
        else resolve();
      };
      const lost = (error: unknown): void => end(explain(error, addressOf(this.settings)));
      const watchdog = setInterval(() => {
        if (!this.#paused && Date.now() - this.#heardAt > SILENCE_MS)
          lost(new Error('the binlog fell silent'));
        // Keeps wait_timeout from ending zongji's second connection.
        else zongji.ctrlConnection?.ping(() => undefined);
      }, WATCH_MS);

      zongji._skipSchema = (database, table) => !listener.wants(database, table);
      // zongji would name the columns by the table as it is now, which may not be as it was.
      zongji._fetchTableInfo = () => {
        listener.unreadable('binlog_row_metadata was not FULL');
        if (!this.#paused) zongji.connection?.resume();
      };
      zongji.on('error', (error) => (decoding && !ended ? listener.unreadable(error.message) : lost(error)));
      zongji.on('binlog', (event) => {
        try {
          listener.event(event, commitMicros || event.timestamp * 1000);
        } catch (error) {
          end(error as Error);
        }
        // A stale entry would let zongji decode a table that was not asked for.
        if (/^(Anonymous)?Gtid$/.test(event.getTypeName())) zongji.tableMap = {};
      });
      zongji.on('ready', () => {
        const connection = zongji.connection!;
        // While we pause, the server waits for net_write_timeout.
        const setUp = `SET @master_heartbeat_period = ${HEARTBEAT_NS}, @source_heartbeat_period = ${HEARTBEAT_NS}, net_write_timeout = 3600`;
        connection.query(setUp, (error) => error && lost(error));
        const handlePacket = connection.handlePacket.bind(connection);
        connection.handlePacket = (packet) => {
          if (ended) return;
          // It is only queued now, and comes by again.
          if (connection._paused) return handlePacket(packet);
          this.#heardAt = Date.now();
          decoding = packet?.buffer[packet.offset] === 0 && packet.end - packet.offset >= 20;
          if (packet && decoding) {
            const { buffer, offset } = packet;
            // zongji keeps only whole seconds.
            if (GTID_TYPES.includes(buffer[offset + TYPE_AT]!) && packet.end - offset >= COMMIT_TIME_AT + 8) {
              commitMicros = Number(BigInt.asUintN(55, buffer.readBigUInt64LE(offset + COMMIT_TIME_AT)));
            } else if (buffer[offset + TYPE_AT] === TAGGED_GTID_TYPE) commitMicros = 0;
          }
          handlePacket(packet);
          decoding = false;
        };
      });
      // A random id cannot collide with another reader's.
      zongji.start({
        ...start,
        serverId: randomInt(2 ** 30, 2 ** 32),
        excludeEvents: ['deleterows', 'rowsquery'],
      });
      forget = onAbort(signal, () => end());
    });
  }
}

/** When a binlog file was begun. After a reset, a file of the same name has another time. */
export async function readFileStart(settings: MysqlSettings, filename: string): Promise<number> {
  const found = new AbortController();
  let startedAt = 0;
  const event = (read: AnyBinlogEvent): void => {
    if (read.getTypeName() !== 'Format') return;
    startedAt = read.timestamp;
    found.abort();
  };
  const listener = { wants: () => false, event, unreadable: () => undefined };
  await new BinlogStream(settings).follow({ filename, position: 4 }, listener, found.signal);
  return startedAt;
}
