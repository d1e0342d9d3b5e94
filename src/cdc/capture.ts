import { FORGETTING_TABLE, loadForgotten } from '../engine/forgotten.js';
import { recordIdReset, recordPossibleIdReset } from '../engine/id-resets.js';
import { OUTBOX_TABLE } from '../engine/outbox.js';
import { TALLIES_TABLE } from '../engine/tallies.js';
import { valueIn } from '../mysql/raw-text.js';
import { idOf, type Row } from '../mysql/rows.js';
import type { Backfill } from './backfill.js';
import type { Flaw, RowChange } from './binlog/row-events.js';
import type { ChangeListener, Changes, Statement, Unread } from './binlog/transactions.js';
import type { OutboxDrain } from './outbox-drain.js';
import { describeRow, neededBefore, publish } from './publish.js';
import { Rewrites } from './rewrites.js';
import type { Snapshots } from './snapshot/snapshots.js';
import type { Term } from './term.js';
import { isWaiting, markOf, type WatchedTable } from './watched.js';

/** Statements that put rows under a table's name without logging them there. */
const BRINGS_ROWS =
  /^(RENAME\s|ALTER\s.*\s(RENAME\s+(?!COLUMN\s|INDEX\s|KEY\s)|EXCHANGE\s+PARTITION\s|IMPORT\s+TABLESPACE)|CREATE\s+TABLE\s.*\bSELECT\s)/is;
const EMPTIES = /^(TRUNCATE|DROP\s+TABLE)\s/i;
/** Statements after which a table's ids may or may not start again. */
const MAY_RESET_IDS = /^ALTER\s.*\s(AUTO_INCREMENT\s*=?\s*\d|TRUNCATE\s+PARTITION\s)/is;
const ONLY_INSERTS = /^INSERT\s(?!.*\sON\s+DUPLICATE\s+KEY\s)/is;
/** A statement names its tables before its values, which may be megabytes. */
const NAMES_WITHIN = 4096;

const BY_KEY = 'The row is read from the table instead, if it is still there.';
const FROM_TABLES = 'Rows that are still in staging are read from there instead.';

/** The key's values after a change. A minimal row image has them only in the old row, unless they changed. */
function keyIn({ row, before = {} }: RowChange, columns: string[]): Row | undefined {
  const key: Row = {};
  for (const name of columns) {
    const value = valueIn(row, name) ?? valueIn(before, name);
    if (value === undefined) return undefined;
    key[name] = Buffer.isBuffer(value) ? Buffer.from(value) : value;
  }
  return columns.length > 0 ? key : undefined;
}

/** Publishes what the binlog shows, and hands what it does not show to the backfill. */
export class Capture implements Omit<ChangeListener, 'changed'> {
  /** The rest of this transaction is Landfall's own marks. */
  #marking = false;
  readonly #rewrites = new Rewrites();

  constructor(
    private readonly term: Term,
    private readonly snapshots: Snapshots,
    private readonly outbox: OutboxDrain,
    private readonly backfill: Backfill,
  ) {}

  wants(database: string, table: string): boolean {
    if (this.term.watched.isOwnDatabase(database)) {
      if (table === OUTBOX_TABLE || table === FORGETTING_TABLE) return true;
      this.#marking ||= table === TALLIES_TABLE;
    }
    return !this.#marking && this.term.watched.find(database, table) !== undefined;
  }

  committed(): void {
    this.#marking = false;
    this.#rewrites.clear();
  }

  /** The stream must wait for the promise, if there is one. */
  changed(changes: Changes): Promise<void> | void {
    const { source: given, committedAt, key, rows } = changes;
    const table = this.term.watched.find(given.database, given.table);
    if (!table) return given.table === OUTBOX_TABLE ? this.#outboxChanged(rows) : this.#rulesChanged();
    // Events name the table as the settings do, even where the server writes its name in lower case.
    const source = { ...given, database: table.database, table: table.table };
    for (const change of rows) {
      const { op, row, before } = change;
      if (op === 'update' && !isWaiting(table, row)) continue;
      const id = valueIn(row, 'id');
      const readAt = table.pipeline && this.#rewrites.date(table, id, committedAt);
      const flaw =
        change.flaw ??
        publish(
          this.term,
          table,
          { op, source, committedAt, readAt, row, before: before && neededBefore(table, before, row) },
          key,
        );
      if (flaw) this.#skip(table, changes, change, flaw);
      else this.snapshots.streamed(table, row);
      this.backfill.accountFor(table, id);
    }
  }

  async #rulesChanged(): Promise<void> {
    this.term.forgotten = await loadForgotten(this.term.db);
  }

  #outboxChanged(rows: RowChange[]): void {
    for (const { op, row, flaw } of rows) {
      if (flaw) this.outbox.missed();
      else if (op === 'insert') this.outbox.publish(idOf(valueIn(row, 'id')), String(row.content));
    }
  }

  #skip(table: WatchedTable, { source, key: columns }: Changes, change: RowChange, flaw: Flaw): void {
    const { file, position, gtid } = source;
    const key = keyIn(change, columns);
    const markUnseen = change.op === 'update' && valueIn(change.row, markOf(table)) === undefined;
    const byKey = key !== undefined && this.backfill.missedRow(table, key, markUnseen);
    if (!byKey) this.backfill.missedRows(table, change.op === 'insert' ? 'inserts' : 'any');
    const [row, remedy] = [describeRow(key ?? change.row, columns), byKey ? BY_KEY : FROM_TABLES];
    this.term.skipped.add({ ...flaw, table, at: { file, position, gtid }, row, remedy });
  }

  unread({ table: name, statement, onlyInserts, ...skip }: Unread): void {
    const { watched, skipped } = this.term;
    // A trigger or a view can change a table that is not named.
    this.backfill.missedNewRows();
    const tables = statement
      ? watched.namedIn(statement.sql.slice(0, NAMES_WITHIN), statement.database)
      : [(name && watched.find(name.database, name.table)) ?? []].flat();
    const loss = (onlyInserts ?? ONLY_INSERTS.test(statement?.sql ?? '')) ? 'inserts' : 'any';
    if (!name && !skip.bySetting) this.backfill.missedRows(undefined, loss);
    for (const table of tables) {
      this.backfill.missedRows(table, loss);
      skipped.add({ ...skip, table, remedy: FROM_TABLES });
    }
    if (!name && tables.length === 0) skipped.add({ ...skip, remedy: FROM_TABLES });
  }

  /** The rows after a statement that restarts ids wait until that is recorded, because their order depends on it. */
  async statement({ sql, database }: Statement, committedAt: number): Promise<void> {
    const { db, watched } = this.term;
    const named = watched.namedIn(sql, database);
    if (named.length === 0) return;
    // A snapshot must not read a changed table by its old columns.
    db.catalog.forget();
    const [bringsRows, empties] = [BRINGS_ROWS.test(sql), EMPTIES.test(sql)];
    for (const table of named) {
      if (bringsRows) this.backfill.filled(table);
      else if (empties) this.backfill.replaced(table);
      if (empties) await recordIdReset(db, table, committedAt);
      else if (bringsRows || MAY_RESET_IDS.test(sql)) await recordPossibleIdReset(db, table);
    }
  }
}
