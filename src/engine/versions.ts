// Which of two versions of a staging row is the newer?
//
// A version is a row's id and a time at which staging held that content: the commit time of its event, or
// the time when it was read. The later row wins, and of one row its later edit. A higher id means a later
// row only within one generation, which lasts until the table's ids start again, as after a TRUNCATE. So
// versions are ordered by generation, then by id, then by time. Partitions, offsets and the order of
// arrival play no part.
import type { TableName } from '../mysql/catalog.js';
import { NOW_MICROS } from '../mysql/clock.js';
import { compareIds, type Id } from '../mysql/rows.js';
import type { Session } from '../mysql/session.js';
import { literal } from '../mysql/sql.js';

export interface Version {
  id: Id;
  /** Microseconds since 1970, by MySQL's clock. */
  at: number;
  /** A short hash of the row's identity. It tells when the id has gone to another row. */
  identity: number;
  /** The row has this content in staging now, so no edit of it is newer, whatever the clocks said. */
  staged?: 'pending' | 'done';
  /** When the row was inserted, if the event of that is at hand. */
  insertedAt?: number;
  /** No event has this version yet. If a clean row comes to hold it, it goes through the outbox. */
  unpublished?: boolean;
}

/** FNV-1a, folded to 24 bits. It guards against mix-ups, and is no key. */
export function shortHash(text: string): number {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++)
    hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return ((hash >>> 24) ^ hash) & 0xffffff;
}

/** Ample time for the record of a reset to commit. */
const COMMIT_MICROS = 1_000_000;

function resetsOf({ database, table }: TableName): string {
  return `FROM landfall_id_resets WHERE table_schema = ${literal(database)} AND table_name = ${literal(table)}`;
}

/** The order of one staging table's versions, as it is known to one batch. */
export class VersionOrder {
  /** By time, when its generation began. Only for times before the latest reset. */
  readonly #generations = new Map<number, number>();
  readonly #inferred: number[] = [];

  private constructor(
    private readonly session: Session,
    private readonly staging: TableName,
    /** The server's time. The batch's staging rows are locked by then, so they are as they were at this time. */
    readonly now: number,
    private readonly latestReset: number,
    /** Before this time, the ids may have started again without a record. */
    readonly watchedSince: number,
    private readonly resetKnownSince: number,
    /** The values of `load`'s extra expressions. */
    readonly extras: (number | null)[],
  ) {}

  /** `extras` are expressions that the caller wants selected too, which saves each batch a round trip. */
  static async load(session: Session, staging: TableName, extras: string[] = []): Promise<VersionOrder> {
    const latest = (name: TableName, possible: boolean): string =>
      `COALESCE((SELECT MAX(reset_at) ${resetsOf(name)} AND possible = ${possible}), 0)`;
    const [row] = await session.rows<
      Record<'now' | 'latestReset' | 'watchedSince', number> & Record<string, number | null>
    >(
      `SELECT ${NOW_MICROS} AS now, ${latest(staging, false)} AS latestReset,
              GREATEST(${latest(staging, true)}, ${latest({ database: '', table: '' }, true)}) AS watchedSince,
              (SELECT CAST(UNIX_TIMESTAMP(recorded_at) * 1000000 AS SIGNED) ${resetsOf(staging)} AND possible = FALSE
               ORDER BY reset_at DESC LIMIT 1) AS knownSince
              ${extras.map((expression, index) => `, ${expression} AS extra${index}`).join('')}`,
    );
    const { now, latestReset, watchedSince, knownSince } = row!;
    return new VersionOrder(
      session,
      staging,
      Math.max(now, latestReset),
      latestReset,
      watchedSince,
      knownSince ?? 0,
      extras.map((_, index) => row![`extra${index}`] ?? null),
    );
  }

  /** The row is of the present generation, and a sweep may have applied it before that generation was known. */
  mayBeMisjudged({ at, unpublished }: Version): boolean {
    return !unpublished && at >= this.latestReset && at <= this.resetKnownSince + COMMIT_MICROS;
  }

  /** When the present generation began. */
  get generationStart(): number {
    return Math.max(this.latestReset, ...this.#inferred);
  }

  /** Versions must have been through here before they are compared. It seldom needs a statement. */
  async learn(versions: Version[]): Promise<void> {
    const unknown = new Set<number>();
    for (const { at } of versions) if (at < this.latestReset && !this.#generations.has(at)) unknown.add(at);
    if (unknown.size === 0) return;
    const rows = await this.session.rows<{ at: number; start: number | null }>(
      `SELECT at, (SELECT reset_at ${resetsOf(this.staging)} AND possible = FALSE AND reset_at <= at
                   ORDER BY reset_at DESC LIMIT 1) AS start
       FROM JSON_TABLE('[${[...unknown].join()}]', '$[*]' COLUMNS (at BIGINT PATH '$')) times`,
    );
    for (const { at, start } of rows) this.#generations.set(at, start ?? 0);
  }

  addInferredReset(at: number): void {
    this.#inferred.push(at);
  }

  generationOf({ at, staged }: Version): number {
    if (staged) return this.generationStart;
    let start = this.#generations.get(at) ?? this.latestReset;
    for (const reset of this.#inferred) if (reset <= at && reset > start) start = reset;
    return start;
  }

  /** Negative if `a` is the older. */
  readonly compare = (a: Version, b: Version): number =>
    this.generationOf(a) - this.generationOf(b) ||
    compareIds(a.id, b.id) ||
    Number(Boolean(a.staged)) - Number(Boolean(b.staged)) ||
    a.at - b.at;
}
