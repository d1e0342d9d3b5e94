import { decoded, type RawRow } from '../mysql/raw-text.js';
import { compareIds, idOf, type Id, type Value } from '../mysql/rows.js';
import { recordIdReset, recordPossibleIdReset } from '../engine/id-resets.js';
import { OUTBOX_TABLE } from '../engine/outbox.js';
import { TALLIES_TABLE } from '../engine/tallies.js';
import type { ChangeEvent } from '../events/events.js';
import { touchCheckpoint, type Checkpoint } from './checkpoint.js';
import type { OutboxDrain } from './outbox-drain.js';
import { requestSnapshot } from './snapshot/requests.js';
import { highestId, snapshottable, type Snapshots } from './snapshot/snapshots.js';
import type { Term } from './term.js';
import { isWaiting, publish } from './watched.js';

type HighestIds = Checkpoint['highestIds'];

/** What the binlog has left to be done before the checkpoint may move past it. */
export interface PendingBackfill {
  highestIds: HighestIds;
  /** The highest ids from before rows went by unread. */
  unreadAfter?: HighestIds;
}

const WARN_EVERY_MS = 60_000;
/** Statements that put rows under a table's name without logging them there. */
const BRINGS_ROWS =
  /^(RENAME\s|ALTER\s.*\s(RENAME\s+(?!COLUMN\s|INDEX\s|KEY\s)|EXCHANGE\s+PARTITION\s|IMPORT\s+TABLESPACE)|CREATE\s+TABLE\s.*\bSELECT\s)/is;
const EMPTIES = /^(TRUNCATE|DROP\s+TABLE)\s/i;

/** Statements after which a table's ids may or may not start again. */
const MAY_RESET_IDS = /^ALTER\s.*\s(AUTO_INCREMENT\s*=?\s*\d|TRUNCATE\s+PARTITION\s)/is;

const isId = (value: Value | undefined): value is Id =>
  Number.isSafeInteger(value) || (typeof value === 'string' && /^\d+$/.test(value));

/** Publishes what the binlog shows, and makes up from the tables what it does not. */
export class Capture {
  readonly #highestIds: HighestIds;
  #unreadAfter?: HighestIds;
  /** The rest of this transaction is Landfall's own marks. */
  #marking = false;
  /** The id resets that are being recorded. */
  #recording: Promise<unknown> = Promise.resolve();
  readonly #warnedAt = new Map<string, number>();

  constructor(
    private readonly term: Term,
    private readonly snapshots: Snapshots,
    private readonly outbox: OutboxDrain,
    highestIds: HighestIds,
  ) {
    this.#highestIds = { ...highestIds };
  }

  wants(database: string, table: string): boolean {
    if (database === this.term.db.settings.database) {
      if (table === OUTBOX_TABLE) return true;
      this.#marking ||= table === TALLIES_TABLE;
    }
    return !this.#marking && this.term.watched.find(database, table) !== undefined;
  }

  committed(): void {
    this.#marking = false;
  }

  change(event: ChangeEvent<RawRow>): void {
    const { source, op } = event;
    const { id } = decoded(event.row, ['id']);
    const table = this.term.watched.find(source.database, source.table);
    if (!table) return op === 'insert' ? this.outbox.publish(idOf(id), String(event.row.content)) : undefined;
    if (op === 'update' && !isWaiting(table, decoded(event.row))) return;
    const highest = this.#highestIds[table.topic] ?? null;
    if (isId(id) && (highest === null || compareIds(id, highest) > 0))
      this.#highestIds[table.topic] = idOf(id);
    this.snapshots.streamed(table, id);
    publish(this.term.publisher, table, event);
  }

  /** Gives a promise if the rows after the statement must wait, because their order depends on it. */
  statement(sql: string, database: string, commitMicros: number): Promise<unknown> | undefined {
    const named = this.term.watched.namedIn(sql, database);
    // A snapshot must not read a changed table by its old columns.
    if (named.length > 0) this.term.db.catalog.forget();
    const bringsRows = BRINGS_ROWS.test(sql);
    const empties = EMPTIES.test(sql);
    for (const { topic } of bringsRows || empties ? named : []) {
      this.#highestIds[topic] = null;
      if (bringsRows) this.#unreadAfter ??= { ...this.#highestIds };
      if (this.#unreadAfter) this.#unreadAfter[topic] = null;
    }
    if (named.length === 0 || !(bringsRows || empties || MAY_RESET_IDS.test(sql))) return undefined;
    const { db } = this.term;
    return (this.#recording = this.#recording.then(async () => {
      for (const table of named)
        await (empties ? recordIdReset(db, table, commitMicros) : recordPossibleIdReset(db, table));
    }));
  }

  unreadable(reason: string): void {
    this.#unreadAfter ??= { ...this.#highestIds };
    if (Date.now() - (this.#warnedAt.get(reason) ?? 0) < WARN_EVERY_MS) return;
    if (this.#warnedAt.size > 100) this.#warnedAt.clear();
    this.#warnedAt.set(reason, Date.now());
    this.term.log.warn(
      { reason },
      'stepped over a part of the binlog; any staging rows in it are read from the tables',
    );
  }

  /** Must be called together with reading the position that the backfill belongs to. */
  takePendingBackfill(): PendingBackfill {
    const backfill = { highestIds: { ...this.#highestIds }, unreadAfter: this.#unreadAfter };
    this.#unreadAfter = undefined;
    return backfill;
  }

  /** Asks for the rows that went by unread, and gives the highest ids that are then accounted for. */
  async settle({ highestIds, unreadAfter }: PendingBackfill): Promise<HighestIds> {
    await this.#recording;
    if (!unreadAfter) return highestIds;
    const { db, leader, prefix } = this.term;
    // The binlog can show a transaction before SELECT does. Once a later commit is through, so is that one.
    await touchCheckpoint(leader, prefix);
    this.outbox.missed();
    // New rows have higher ids. Sweeps find the rest, and send them through the outbox.
    for (const watched of await this.term.watched.list(db)) {
      const table = await snapshottable(db, watched);
      const now = table ? await highestId(db, table) : null;
      const after = unreadAfter[watched.topic] ?? null;
      if (now === null || (after !== null && compareIds(now, after) <= 0)) continue;
      await requestSnapshot(db, watched, 'rows that the binlog did not show', after);
      highestIds[watched.topic] = now;
      for (const ids of [this.#highestIds, this.#unreadAfter ?? {}]) {
        if ((ids[watched.topic] ?? null) === after) ids[watched.topic] = now;
      }
      this.snapshots.requested.ring();
    }
    return highestIds;
  }
}
