// The rules that `landfall forget` leaves behind, and how a row is tested against them.
//
// A rule names some fields of one pipeline's rows, and holds a hash of the values that are forgotten. Batches and
// the reader test every row, so a row that matches never reaches a clean table or a topic again.
import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import { fieldOf, isObject, parsePayload } from '../common/json.js';
import { anyCase } from '../mysql/any-case.js';
import type { Database } from '../mysql/database.js';
import type { Row } from '../mysql/rows.js';
import type { Session } from '../mysql/session.js';
import { MAX_JSON_DEPTH } from './limits.js';
import type { Pipeline } from './pipeline.js';

export const FORGETTING_TABLE = 'landfall_forgetting';

export interface Rule {
  pipeline: string;
  /** Columns, or paths into JSON such as `data_payload.company`, in alphabetical order. */
  fields: string[];
  /** False if letter case is ignored. */
  exact: boolean;
  hash: string;
}

/** The spelling under which values are compared. Spaces around a value never count. */
export function spelling(value: unknown, exact: boolean): string {
  if (value === null || value === undefined || (isObject(value) && !Buffer.isBuffer(value))) return '';
  const isBinary = Buffer.isBuffer(value) && !isUtf8(value);
  const text = (isBinary ? value.toString('hex') : `${value as string}`).trim();
  // Through capitals, so that ß equals SS.
  return exact ? text : text.normalize().toUpperCase().toLowerCase().replace(/\s+/g, ' ');
}

function hashOf({ pipeline, fields, exact }: Omit<Rule, 'hash'>, spellings: string[]): string {
  return createHash('sha256')
    .update(JSON.stringify([pipeline, fields, exact, spellings]))
    .digest('hex');
}

/** `wanted` has a value for each field. */
export function ruleFor(pipeline: string, wanted: Record<string, unknown>, exact: boolean): Rule {
  const shape = { pipeline, fields: Object.keys(wanted).sort(), exact };
  const spellings = shape.fields.map((field) => spelling(wanted[field], exact));
  return { ...shape, hash: hashOf(shape, spellings) };
}

/** A path that meets a list gives several. */
function valuesAt(row: Row, field: string): unknown[] {
  const dot = field.indexOf('.');
  if (dot < 0 || row[field] !== undefined) return [row[field]];
  return [fieldOf(parsePayload(row[field.slice(0, dot)]), field.slice(dot + 1))].flat(MAX_JSON_DEPTH);
}

/** The rules that have the same fields. */
interface Group extends Omit<Rule, 'hash'> {
  hashes: Set<string>;
}

function matchesGroup(group: Group, row: Row): boolean {
  let choices: string[][] = [[]];
  for (const field of group.fields) {
    const spellings = new Set(valuesAt(row, field).map((value) => spelling(value, group.exact)));
    choices = choices.flatMap((chosen) => [...spellings].map((one) => [...chosen, one]));
  }
  return choices.some((spellings) => group.hashes.has(hashOf(group, spellings)));
}

export class Forgotten {
  readonly #groups = new Map<string, Group[]>();

  constructor(rules: Rule[] = []) {
    for (const rule of rules) this.add(rule);
  }

  /** False if the rule is there already. */
  add({ hash, pipeline, fields, exact }: Rule): boolean {
    const groups = this.#groups.get(pipeline) ?? [];
    this.#groups.set(pipeline, groups);
    let group = groups.find((one) => one.exact === exact && one.fields.join('\0') === fields.join('\0'));
    if (!group) groups.push((group = { pipeline, fields, exact, hashes: new Set() }));
    return group.hashes.size < group.hashes.add(hash).size;
  }

  concerns({ name }: Pick<Pipeline, 'name'>): boolean {
    return this.#groups.has(name);
  }

  matches({ name, complete }: Pick<Pipeline, 'name' | 'complete'>, given: Row): boolean {
    const groups = this.#groups.get(name);
    if (!groups) return false;
    const row = anyCase({ ...(complete?.(given) ?? given) });
    return groups.some((group) => matchesGroup(group, row));
  }
}

export interface StoredRule extends Rule {
  /** The hash of the rule that the command was given, from which this one follows. */
  request: string;
}

export async function readRules(session: Session): Promise<StoredRule[]> {
  const rows = await session.rows<Record<keyof StoredRule, string>>('SELECT * FROM landfall_forgotten');
  return rows.map((row) => ({
    ...row,
    fields: JSON.parse(row.fields) as string[],
    exact: Boolean(row.exact),
  }));
}

/** An expression that gives the time of the rules' last change. With the lock, they cannot change before a commit. */
export function rulesChangedAt(lock: boolean): string {
  return `(SELECT changed_at FROM ${FORGETTING_TABLE} WHERE id = 1 ${lock ? 'FOR SHARE' : ''})`;
}

const loaded = new WeakMap<Database, { changedAt: number | null; forgotten: Forgotten }>();

/** The rules as of `changedAt`, which `rulesChangedAt` gave. They are read again only after a change. */
export async function forgottenAt(
  db: Database,
  session: Session,
  changedAt: number | null,
): Promise<Forgotten> {
  const known = loaded.get(db);
  if (known?.changedAt === changedAt) return known.forgotten;
  const forgotten = new Forgotten(changedAt === 0 ? [] : await readRules(session));
  loaded.set(db, { changedAt, forgotten });
  return forgotten;
}

/** The present rules. It waits for a change that is being committed. */
export async function loadForgotten(db: Database, session: Session = db): Promise<Forgotten> {
  const [row] = await session.rows<{ at: number | null }>(`SELECT ${rulesChangedAt(true)} AS at`);
  return forgottenAt(db, session, row!.at);
}
