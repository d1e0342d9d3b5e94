import { messageOf } from '../common/errors.js';
import type { Id } from '../mysql/rows.js';
import { idList } from '../mysql/sql.js';
import { OUTBOX_TABLE, readOutboxEntry, type OutboxEntry } from '../engine/outbox.js';
import type { Term } from './term.js';
import { publishCopy } from './publish.js';

/** Publishes the outbox. Its entries arrive through the binlog like any row; the rest are read from the table. */
export class OutboxDrain {
  #published = new Set<Id>();
  #missed = true;
  /** Entries up to this id that are still there once the stream has passed `at` were never shown by it. */
  #leftovers?: { upTo: Id; at: number };

  constructor(private readonly term: Term) {}

  publish(id: Id, content: string): void {
    try {
      this.#publish(id, readOutboxEntry(content));
    } catch (cause) {
      const reason = `entry ${id} of ${OUTBOX_TABLE} is damaged (${messageOf(cause)})`;
      const remedy = '`landfall snapshot` publishes its rows, if they are still in staging.';
      this.term.skipped.add({ reason, remedy, at: { file: null, position: null, gtid: null } });
      this.#published.add(id);
    }
  }

  #publish(id: Id, { database, table, rows, readAt }: OutboxEntry): void {
    const watched = this.term.watched.find(database, table);
    // An instance that knows the pipeline will publish it.
    if (!watched) return;
    for (const row of rows) publishCopy(this.term, watched, { row, readAt });
    this.#published.add(id);
  }

  /** The binlog may have hidden some entries. */
  missed(): void {
    this.#missed = true;
  }

  takePublished(): Id[] {
    const ids = [...this.#published];
    this.#published = new Set();
    return ids;
  }

  /** Call it once Kafka has acknowledged the entries. */
  async remove(ids: Id[]): Promise<void> {
    if (ids.length > 0) await this.term.db.run(`DELETE FROM ${OUTBOX_TABLE} WHERE id IN (${idList(ids)})`);
  }

  /** `readAt` is how far the stream has come. */
  async publishLeftovers(readAt: number, signal: AbortSignal): Promise<void> {
    const { db, publisher } = this.term;
    if (this.#missed && !this.#leftovers) {
      this.#missed = false;
      // By the server's clock, as commit times are.
      const [last] = await db.rows<{ upTo: Id | null; at: string }>(
        `SELECT MAX(id) AS upTo, UNIX_TIMESTAMP(NOW(3)) AS at FROM ${OUTBOX_TABLE}`,
      );
      if (last!.upTo !== null) this.#leftovers = { upTo: last!.upTo, at: Number(last!.at) * 1000 };
    }
    if (!this.#leftovers || readAt < this.#leftovers.at) return;
    const { upTo } = this.#leftovers;
    this.#leftovers = undefined;
    for (let after: Id = 0; !signal.aborted;) {
      const [entry]: { id: Id; content: string }[] = await db.rows(
        `SELECT id, content FROM ${OUTBOX_TABLE} WHERE id > ? AND id <= ? ORDER BY id LIMIT 1`,
        [after, upTo],
      );
      if (!entry) return;
      after = entry.id;
      if (!this.#published.has(entry.id)) this.publish(entry.id, entry.content);
      await publisher.untilRoom(signal);
    }
  }
}
