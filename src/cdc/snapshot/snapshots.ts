import { Bell, sleep } from '../../common/lifecycle.js';
import type { Table } from '../../mysql/catalog.js';
import type { Database } from '../../mysql/database.js';
import { ER, hasErrno, MysqlError } from '../../mysql/errors.js';
import { idOf, type Id, type Value } from '../../mysql/rows.js';
import { idList } from '../../mysql/sql.js';
import { selectStaging, TooManyBytes, type StagingRow } from '../../mysql/select-rows.js';
import { serverTime } from '../../mysql/clock.js';
import { touchCheckpoint } from '../checkpoint.js';
import { KafkaError } from '../../kafka/errors.js';
import { groupOf, topicOf } from '../../kafka/settings.js';
import { listHeldTopics } from '../held-events.js';
import { listSnapshots, saveProgress, type SnapshotRequest } from './requests.js';
import type { Term } from '../term.js';
import { isWaiting, publishCopy, type WatchedTable } from '../watched.js';

const CHUNK_ROWS = 500;
/** Live rows queue behind a snapshot's pending ones, so few of those may be ahead of the processors. */
const MAX_BACKLOG = 1000;
const STANDSTILL_MS = 2000;
const POLL_MS = 2000;
const RETRY_MS = 5000;
const REPORT_MS = 5000;

/** The table, unless it is gone or has no integer `id` to go through it by. */
export async function snapshottable(
  db: Database,
  { database, table }: WatchedTable,
): Promise<Table | undefined> {
  const found = await db.table(database, table).catch((error: unknown) => {
    if (!hasErrno(error, ER.NO_SUCH_TABLE)) throw error;
  });
  return found?.find('id')?.type.endsWith('int') ? found : undefined;
}

export async function highestId(db: Database, table: Table): Promise<Id | null> {
  const [{ id } = { id: null }] = await db.rows<{ id: Id | null }>(`SELECT MAX(id) AS id FROM ${table.sql}`);
  return id;
}

/** Publishes rows that are already in staging, a chunk at a time, beside the stream and without locks. */
export class Snapshots {
  readonly requested = new Bell();
  /** The ids that the stream has published since the current chunk was asked for. */
  #touched?: { table: WatchedTable; ids: Set<Id> };
  #liveRows = false;
  readonly #processed = new Map<string, { count: number; movedAt: number }>();
  #reportedAt = 0;

  constructor(private readonly term: Term) {}

  /** The stream's version of this row is at least as new as the chunk's. */
  streamed(table: WatchedTable, id: Value | undefined): void {
    this.#liveRows = true;
    if (this.#touched?.table === table) this.#touched.ids.add(idOf(id));
  }

  /** A table that cannot be read holds up neither the stream nor the other tables. */
  async run(signal: AbortSignal): Promise<void> {
    const { db, leader, publisher, log } = this.term;
    const restUntil = new Map<string, number>();
    while (!signal.aborted) {
      const nameOf = ({ database, table }: SnapshotRequest): string => `${database}.${table}`;
      // A table is not copied into MySQL for a topic that refuses writes. Its snapshot waits.
      const due = (await listSnapshots(db)).filter(
        (one) => Date.now() >= (restUntil.get(nameOf(one)) ?? 0) && !publisher.holds(topicOf(this.term, one)),
      );
      if (due.length === 0) await this.requested.wait(signal, POLL_MS);
      for (const request of due) {
        if (signal.aborted) return;
        await this.#step(request, signal).catch((err: unknown) => {
          if (!(err instanceof MysqlError) || err.errno === 0 || leader.broken) throw err;
          log.warn({ err, table: nameOf(request) }, 'snapshot failed; will retry');
          restUntil.set(nameOf(request), Date.now() + RETRY_MS);
        });
      }
    }
  }

  /** Ends when no request is left, or the time has come. Tables take turns. */
  async drain(signal: AbortSignal, until = Infinity): Promise<void> {
    do {
      const requests = await listSnapshots(this.term.db);
      // The publisher is given the time to deliver what it holds.
      if (requests.length === 0 && (await listHeldTopics(this.term.db)).length === 0) return;
      const due = requests.filter((one) => !this.term.publisher.holds(topicOf(this.term, one)));
      if (due.length === 0) await sleep(100, signal);
      for (const request of due) await this.#step(request, signal);
    } while (!signal.aborted && Date.now() < until);
  }

  async #read(table: Table, request: SnapshotRequest, count: number): Promise<StagingRow[]> {
    const { afterId, lastId } = request;
    const after = afterId === null ? '' : `AND id > ${idList([afterId])}`;
    const rest = `WHERE id <= ${idList([lastId!])} ${after} ORDER BY id LIMIT ${count}`;
    return selectStaging(this.term.db, table, rest, count).catch((error: unknown) => {
      if (error instanceof TooManyBytes) return this.#read(table, request, count >> 1);
      throw error;
    });
  }

  async #step(request: SnapshotRequest, signal: AbortSignal): Promise<void> {
    const startedAt = Date.now();
    const watched = this.term.watched.find(request.database, request.table);
    const table = watched && (await snapshottable(this.term.db, watched));
    request.lastId ??= table ? await highestId(this.term.db, table) : null;
    if (!watched || !table || request.lastId === null) return saveProgress(this.term.leader, request, true);

    // A commit has its time before SELECT shows it. Once a later commit is through, so are all before `readAt`.
    const readAt = await serverTime(this.term.leader);
    await touchCheckpoint(this.term.leader, this.term.prefix);
    const touched = new Set<Id>();
    [this.#touched, this.#liveRows] = [{ table: watched, ids: touched }, false];
    const rows = await this.#read(table, request, CHUNK_ROWS).finally(() => (this.#touched = undefined));
    for (const { id, row, oversizeBytes } of rows) {
      if (!touched.has(id)) publishCopy(this.term.publisher, watched, { row, readAt, oversizeBytes });
    }
    if (!(await this.term.publisher.flushed(signal))) return;

    request.afterId = rows.at(-1)?.id ?? request.lastId;
    request.published += rows.length;
    const finished = request.afterId === request.lastId;
    await saveProgress(this.term.leader, request, finished);
    if (finished || Date.now() - this.#reportedAt > REPORT_MS) {
      this.#reportedAt = Date.now();
      const { reason, published, afterId, lastId } = request;
      const facts = {
        table: `${watched.database}.${watched.table}`,
        reason,
        published,
        atId: afterId,
        lastId,
      };
      this.term.log.info(facts, finished ? 'snapshot finished' : 'snapshot under way');
    }
    // While rows are arriving, a snapshot takes half the time at most.
    if (this.#liveRows) await sleep(Date.now() - startedAt, signal);
    if (finished || !rows.some(({ row }) => isWaiting(watched, row))) return;
    // Pacing is a courtesy, and one topic's failure must not end the term.
    await this.#letProcessorsCatchUp(watched, signal).catch((error: unknown) => {
      if (!(error instanceof KafkaError)) throw error;
    });
  }

  /** Processors that stand still are not waited for. */
  async #letProcessorsCatchUp({ pipeline, topic }: WatchedTable, signal: AbortSignal): Promise<void> {
    if (!pipeline) return;
    const { admin } = this.term.publisher;
    const end = await admin.length(topic);
    while (!signal.aborted) {
      const committed = await admin.committed(groupOf(this.term, pipeline), topic);
      const count = [...committed.values()].reduce((sum, offset) => sum + offset, 0);
      if (count !== this.#processed.get(topic)?.count)
        this.#processed.set(topic, { count, movedAt: Date.now() });
      if (end - count <= MAX_BACKLOG || Date.now() - this.#processed.get(topic)!.movedAt > STANDSTILL_MS)
        return;
      await sleep(20, signal);
    }
  }
}
