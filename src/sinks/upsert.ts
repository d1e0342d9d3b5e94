import type { Change, Item, Outcome, Target } from '../engine/pipeline.js';
import type { Claim, KnownProvenance, RowProvenance } from '../engine/provenance-store.js';
import { shortHash, type Version } from '../engine/versions.js';
import type { Column } from '../mysql/catalog.js';
import { ER, hasErrno } from '../mysql/errors.js';
import { keyOf, mysqlTime, type Id, type Row, type Value } from '../mysql/rows.js';
import { updateRows, type Cells } from '../mysql/statements.js';
import { valueForNull } from './fit.js';
import { insertLandings } from './insert.js';
import { inKeyOrder, locate, warnOfMerges } from './locate.js';
import { chooseNewest } from './newest.js';
import type { Landing, Upsert, Write } from './spec.js';
import { sameJson } from './values/json.js';

/** What is to become of one clean row. */
interface Plan {
  landing: Landing;
  differences: Change['differences'];
  known?: KnownProvenance;
  /** The newest of the known versions. */
  held?: Version;
  claims: Claim[];
}

const NO_CLAIMS: Claim[] = [];
const SEVERITY: Record<Outcome, number> = { unchanged: 0, inserted: 1, changed: 2 };

function same({ type }: Column, a: Value | undefined, b: Value): boolean {
  if (Buffer.isBuffer(a) && Buffer.isBuffer(b)) return a.equals(b);
  return a === b || (type === 'json' && typeof a === 'string' && typeof b === 'string' && sameJson(a, b));
}

/** An item's outcome is the gravest of its own row's and its parts'. */
export function noteOutcome(item: Item, outcome: Outcome): void {
  if (SEVERITY[outcome] >= SEVERITY[item.outcome ?? 'unchanged']) item.outcome = outcome;
}

const keyHash = ({ key }: Upsert, { stored, writes }: Landing): number =>
  shortHash(keyOf(stored[0] ?? writes[0]!.values, key));

/** Reads what the stored rows hold, and lets the order learn from the versions that meet here. */
async function readProvenance(
  { provenance }: Target,
  spec: Upsert,
  landings: Landing[],
): Promise<Map<Id, KnownProvenance> | undefined> {
  const contested = landings.filter(({ stored, writes }) => stored.length + writes.length > 1);
  if (!provenance || contested.length === 0) return undefined;
  const keys = contested
    .filter(({ id }) => id !== undefined)
    .map((one) => [one.id!, keyHash(spec, one)] as const);
  const known = await provenance.read(spec.table.name, new Map(keys));
  if (spec.role !== 'own') return known;
  await provenance.inferResets(
    contested.map(({ id, writes }) => [
      ...writes.map(({ item }) => item.version!),
      ...(known.get(id!)?.claims ?? []).map(({ version }) => version),
    ]),
  );
  return known;
}

function differencesOf(
  spec: Upsert,
  landing: Landing,
  owned: string[],
  forNull: Cells,
): Change['differences'] {
  const stored = landing.stored[0]!;
  const values = spec.adjust?.(stored, landing.values, landing) ?? landing.values;
  const differences: Change['differences'] = [];
  for (const column of owned) {
    const expected = values[column] === null ? forNull[column] : values[column];
    if (expected !== undefined && !same(spec.table.column(column), stored[column], expected))
      differences.push({ column, stored: stored[column] ?? null, expected });
  }
  return differences;
}

/** The ids that an undo takes back. What a pending row writes stays, since that row is marked done by it. */
function revisited(landings: Landing[]): Id[] {
  return landings
    .filter(({ writes }) => !writes.some(({ item }) => item.version?.staged === 'pending'))
    .map(({ id }) => id!);
}

async function update({ tx, undo }: Target, { table, stamps }: Upsert, plans: Plan[]): Promise<void> {
  const columns = [...new Set(plans.flatMap(({ differences }) => differences.map(({ column }) => column)))];
  const stamp = stamps ? { [stamps.updated]: mysqlTime(new Date()).slice(0, 19) } : {};
  const rows = plans.map(({ landing, differences }): Cells => {
    const cells: Cells = { ...landing.stored[0], ...stamp };
    for (const { column, expected } of differences) cells[column] = expected;
    return cells;
  });
  const write = (): Promise<void> => updateRows(tx, table, [...columns, ...Object.keys(stamp)], rows);
  await (undo?.replace(table, 'changed', revisited(plans.map(({ landing }) => landing)), write) ?? write());
}

/** A revisit that changes nothing writes provenance only to bring up to date what is there already. */
function isWorthRecording({ fresh, fillOnly }: Target, { landing, known, claims }: Plan): boolean {
  if (fillOnly || claims === (known?.claims ?? NO_CLAIMS)) return false;
  if (fresh || landing.outcome === 'changed') return true;
  const versions = landing.writes.map(({ item }) => item.version!);
  return (
    versions.some(({ staged }) => staged === 'pending') ||
    (known !== undefined && !versions.some(({ unpublished }) => unpublished))
  );
}

function record(target: Target, spec: Upsert, plans: Plan[]): void {
  const inserted: RowProvenance[] = [];
  for (const plan of plans) {
    const { landing, known, claims } = plan;
    const isNew = landing.outcome === 'inserted';
    if (!isNew && !isWorthRecording(target, plan)) continue;
    // A parent that has no columns to compete for is still recorded as Landfall's.
    const held = claims.length > 0 ? claims : [{ version: landing.writes[0]!.item.version!, columns: [] }];
    const row = { id: landing.id!, key: keyHash(spec, landing), claims: held };
    if (isNew) inserted.push(row);
    else target.provenance!.recordUpdate(spec.table.name, row, known);
    for (const { item } of landing.writes)
      item.recorded ||= claims.some(({ version }) => version === item.version);
  }
  target.provenance!.recordInserts(spec.table.name, inserted);
}

function changeOf({ table, key, role }: Upsert, plan: Plan, withheld: boolean): Change {
  const { landing, differences, known, held } = plan;
  const { item, values } = landing.writes.at(-1)!;
  return {
    table: table.name,
    own: role !== 'parent',
    id: landing.id,
    key: Object.fromEntries(key.map((name) => [name, values[name] ?? null])),
    outcome: landing.outcome!,
    withheld,
    differences,
    stagingId: item.stagingId || undefined,
    held: held && { stagingId: held.id, at: held.at, inserted: known!.inserted },
  };
}

/**
 * Inserts the rows that are missing and updates those that differ, so a repeat writes nothing and uses no ids.
 * It never replaces a newer version's value. Gives, for each write, the row that it landed on.
 */
export async function upsert(target: Target, spec: Upsert, writes: Write[]): Promise<Landing[]> {
  if (writes.length === 0) return [];
  return attempt(target, spec, writes).catch((error: unknown) => {
    // Batches share parents, so another has often just inserted one. MySQL has then undone only the one INSERT,
    // and the batch need not begin again. A copy's rows take two INSERTs.
    if (spec.role !== 'parent' || !target.inPlace || !hasErrno(error, ER.DUP_ENTRY)) throw error;
    return attempt(target, spec, writes);
  });
}

async function attempt(target: Target, spec: Upsert, writes: Write[]): Promise<Landing[]> {
  const { table, key, role, prefer } = spec;
  const names = new Set<string>(key);
  for (const { values } of writes) for (const name in values) names.add(name);
  const owned = [...names].filter((name) => !key.includes(name) && !spec.onInsert?.includes(name));
  const forNull: Cells = Object.fromEntries([...names].map((name) => [name, valueForNull(table, name)]));
  for (const { values } of writes) for (const name of key) values[name] ??= forNull[name] ?? null;
  const competes = owned.length > 0 || role === 'own';
  const landings = await locate(
    target,
    spec,
    writes,
    [...owned, ...(spec.read ?? [])],
    competes && target.writes !== 'none',
  );
  const distinct = [...new Set(landings)].filter(
    (one) => one.id !== undefined || one.writes.some(({ updateOnly }) => !updateOnly),
  );
  const provenances = competes && !prefer ? await readProvenance(target, spec, distinct) : undefined;
  await spec.beforeAdjust?.(distinct);

  const plans = distinct.map((landing): Plan => {
    const [stored] = landing.stored;
    const known = provenances?.get(landing.id!);
    let claims = known?.claims ?? NO_CLAIMS;
    if (prefer)
      landing.values = landing.writes.reduce<Row>(
        (best, { values }) => prefer(best, values),
        stored ?? landing.writes[0]!.values,
      );
    else if (competes) claims = chooseNewest(landing, spec, claims, target.provenance?.order);
    const mayReplace = !target.fillOnly || target.fillOnly.has(`${table.name} ${landing.id}`);
    const differences = (stored ? differencesOf(spec, landing, owned, forNull) : []).filter(
      (one) => mayReplace || one.stored === null,
    );
    const held = known?.claims
      .map(({ version }) => version)
      .sort(target.provenance!.order.compare)
      .at(-1);
    landing.outcome = !stored ? 'inserted' : differences.length > 0 ? 'changed' : 'unchanged';
    return { landing, differences, known, held, claims };
  });

  const mayUpdate = target.writes === 'all' || (target.writes === 'missing' && role === 'parent');
  const isCarriedOut = ({ landing }: Plan): boolean =>
    target.writes !== 'none' && (mayUpdate || landing.outcome !== 'changed');
  const carriedOut = plans.filter(isCarriedOut);
  const added = carriedOut.map(({ landing }) => landing).filter(({ outcome }) => outcome === 'inserted');
  await insertLandings(target, spec, role === 'parent' ? inKeyOrder(spec, added) : added, forNull);
  for (const landing of distinct) warnOfMerges(spec, landing);
  await target.undo?.inserted(table, revisited(added));
  if (role === 'parent') for (const { id } of added) target.fillOnly?.add(`${table.name} ${id}`);
  await update(
    target,
    spec,
    carriedOut.filter(({ differences }) => differences.length > 0),
  );
  if (target.provenance) record(target, spec, carriedOut);

  for (const plan of plans) {
    const { id, outcome, writes: landed } = plan.landing;
    for (const { item } of role === 'parent' ? [] : landed) {
      if (role === 'own') [item.id, item.held] = [id, plan.held];
      noteOutcome(item, outcome!);
    }
    target.changes?.push(changeOf(spec, plan, outcome !== 'unchanged' && !isCarriedOut(plan)));
  }
  return landings;
}
