import type { Logger } from '../common/log.js';
import type { Database } from '../mysql/database.js';
import { compareIds, idOf, type Id } from '../mysql/rows.js';
import { idList } from '../mysql/sql.js';
import { OUTBOX_TABLE, readOutboxEntry } from '../pipeline/outbox.js';
import { TALLIES_TABLE } from '../pipeline/tallies.js';
import type { ChangeEvent } from '../topics/events.js';
import type { Publisher } from '../topics/publisher.js';
import type { Checkpoint } from './checkpoint.js';
import { requestSnapshot } from './snapshot-requests.js';
import { highestId, snapshottable, type Snapshots } from './snapshots.js';
import { isWaiting, publish, publishCopy, type Watched } from './watched.js';

type HighestIds = Checkpoint['highestIds'];

/** What the binlog has left to be done before the checkpoint may move past it. */
export interface Dues {
  highestIds: HighestIds;
  /** The highest ids from before rows went by unread. */
  unreadAfter?: HighestIds;
  outboxIds: Id[];
}

const WARN_EVERY_MS = 60_000;

/** Publishes what the binlog shows, and makes up from the tables what it does not. */
export class Capture {
  #dues: Dues;
  /** The rest of this transaction is Landfall's own marks. */
  #marking = false;
  readonly #warnedAt = new Map<string, number>();

  constructor(
    private readonly db: Database,
    private readonly watched: Watched,
    private readonly publisher: Publisher,
    private readonly snapshots: Snapshots,
    private readonly log: Logger,
    highestIds: HighestIds,
  ) {
    this.#dues = { highestIds: { ...highestIds }, outboxIds: [] };
  }

  wants(database: string, table: string): boolean {
    if (database === this.db.settings.database) {
      if (table === OUTBOX_TABLE) return true;
      this.#marking ||= table === TALLIES_TABLE;
    }
    return !this.#marking && this.watched.find(database, table) !== undefined;
  }

  committed(): void {
    this.#marking = false;
  }

  change(event: ChangeEvent): void {
    const { source, row, op } = event;
    const table = this.watched.find(source.database, source.table);
    if (!table)
      return op === 'insert' ? this.#publishOutboxEntry(idOf(row.id), String(row.content)) : undefined;
    if (op === 'update' && !isWaiting(table, row)) return;
    const { highestIds } = this.#dues;
    const highest = highestIds[table.topic] ?? null;
    const isId = Number.isSafeInteger(row.id) || (typeof row.id === 'string' && /^\d+$/.test(row.id));
    if (isId && (highest === null || compareIds(row.id as Id, highest) > 0))
      highestIds[table.topic] = idOf(row.id);
    this.snapshots.streamed(table, row.id);
    publish(this.publisher, table, event);
  }

  statement(sql: string, database: string): void {
    const swaps = /^(RENAME\s|ALTER\s.*\sRENAME\s+(?!COLUMN|INDEX|KEY))/is.test(sql);
    if (!swaps && !/^(TRUNCATE|DROP\s+TABLE)\s/i.test(sql)) return;
    const { highestIds } = this.#dues;
    for (const { topic } of this.watched.namedIn(sql, database)) {
      highestIds[topic] = null;
      // A table that is renamed into place brings rows that were never logged under this name.
      if (swaps) this.#dues.unreadAfter ??= { ...highestIds };
      if (this.#dues.unreadAfter) this.#dues.unreadAfter[topic] = null;
    }
  }

  unreadable(reason: string): void {
    this.#dues.unreadAfter ??= { ...this.#dues.highestIds };
    if (Date.now() - (this.#warnedAt.get(reason) ?? 0) < WARN_EVERY_MS) return;
    if (this.#warnedAt.size > 100) this.#warnedAt.clear();
    this.#warnedAt.set(reason, Date.now());
    this.log.warn(
      { reason },
      'stepped over a part of the binlog; any staging rows in it are read from the tables',
    );
  }

  /** Must be called together with reading the position that the dues belong to. */
  takeDues(): Dues {
    const dues = { ...this.#dues, highestIds: { ...this.#dues.highestIds } };
    this.#dues = { highestIds: this.#dues.highestIds, outboxIds: [] };
    return dues;
  }

  /** Call it once Kafka has acknowledged what was published before the dues were taken. */
  async settle({ highestIds, unreadAfter, outboxIds }: Dues): Promise<void> {
    if (outboxIds.length > 0)
      await this.db.run(`DELETE FROM ${OUTBOX_TABLE} WHERE id IN (${idList(outboxIds)})`);
    if (!unreadAfter) return;
    // New rows have higher ids. Sweeps find the rest, and send them through the outbox.
    for (const watched of await this.watched.list(this.db)) {
      const table = await snapshottable(this.db, watched);
      const now = table ? await highestId(this.db, table) : null;
      const after = unreadAfter[watched.topic] ?? null;
      if (now === null || (after !== null && compareIds(now, after) <= 0)) continue;
      await requestSnapshot(this.db, watched, 'rows that the binlog did not show', after);
      highestIds[watched.topic] = now;
      for (const ids of [this.#dues.highestIds, this.#dues.unreadAfter ?? {}]) {
        if (ids[watched.topic] === after) ids[watched.topic] = now;
      }
      this.snapshots.requested.ring();
    }
  }

  #publishOutboxEntry(id: Id, content: string): void {
    const { database, table, rows } = readOutboxEntry(content);
    const watched = this.watched.find(database, table);
    // An instance that knows the pipeline will publish it.
    if (!watched) return;
    for (const row of rows) publishCopy(this.publisher, watched, row);
    this.#dues.outboxIds.push(id);
  }

  /** Publishes the outbox entries that the binlog did not show, of those up to an id. */
  async publishLeftovers(upTo: Id, signal: AbortSignal): Promise<void> {
    for (let after: Id = 0; !signal.aborted;) {
      const [entry]: { id: Id; content: string }[] = await this.db.rows(
        `SELECT id, content FROM ${OUTBOX_TABLE} WHERE id > ? AND id <= ? ORDER BY id LIMIT 1`,
        [after, upTo],
      );
      if (!entry) return;
      after = entry.id;
      if (!this.#dues.outboxIds.includes(entry.id)) this.#publishOutboxEntry(entry.id, entry.content);
      await this.publisher.untilRoom(signal);
    }
  }
}
