import type { Database } from '../../mysql/database.js';
import type { Id, Row } from '../../mysql/rows.js';
import { idList } from '../../mysql/sql.js';
import { applyBatch, finishRun } from '../../engine/apply.js';
import type { Applied, Candidate, Entry, Mode } from '../../engine/batch.js';
import { MAX_BATCH_ROWS } from '../../engine/limits.js';
import type { Change, Pipeline, Problem } from '../../engine/pipeline.js';
import { Ledger } from '../ledger.js';

export interface VerifyOptions {
  repair?: boolean;
  /** How many examples of each kind of finding to keep. */
  examples: number;
  signal: AbortSignal;
  /** `share` is the part of the range of ids that is done. */
  onProgress?: (checked: number, share: number) => void;
}

export type Finding =
  | ({ kind: 'missing' | 'different' } & Omit<Change, 'outcome' | 'own'>)
  | { kind: 'mislinked'; stagingId: Id; stored: Id; expected: Id }
  | ({ kind: 'unstorable'; stagingId: Id } & Problem);

export interface Verified {
  pipeline: string;
  /** Staging rows. */
  checked: number;
  /** Clean rows. With `mislinked`, these are the differences. */
  missing: number;
  different: number;
  mislinked: number;
  pending: number;
  parked: number;
  /** Done rows that Landfall would have parked. */
  unstorable: number;
  /** After a repair: how many differences are still there. */
  remaining?: number;
  findings: Finding[];
}

const isMislinked = ({ item }: Entry): boolean =>
  item?.link !== undefined && item.id !== undefined && item.link !== item.id;
const differs = ({ item }: Entry): boolean => item?.outcome === 'inserted' || item?.outcome === 'changed';
const candidatesOf = (entries: Entry[]): Candidate[] => entries.map(({ id }) => ({ id }));

/** Compares one chunk. Only a row that differs is worth the search for a later row that overruled it. */
async function compare(
  db: Database,
  pipeline: Pipeline,
  chunk: Candidate[],
  mode: Mode,
  repair = false,
): Promise<Pick<Applied, 'entries' | 'changes'>> {
  const { entries, changes } = await applyBatch(db, pipeline, chunk, mode);
  const suspects = entries.filter(differs);
  const settled = await applyBatch(db, pipeline, candidatesOf(suspects), { ...mode, settle: true });
  const ids = new Set(suspects.map(({ id }) => id));
  // A missing row has no id to count it by, so it is left to the last staging row that leads to it.
  // A repair counts it at once, because it will be back by then.
  const counted = ({ id, stagingId }: Change): boolean => repair || id !== undefined || ids.has(stagingId!);
  return {
    entries: [...entries.filter((entry) => !differs(entry)), ...settled.entries],
    changes: [
      ...changes.filter(({ own }) => !own),
      ...settled.changes.filter((change) => change.own && counted(change)),
    ].filter(({ outcome }) => outcome !== 'unchanged'),
  };
}

async function repairChunk(db: Database, pipeline: Pipeline, chunk: Candidate[]): Promise<void> {
  const { entries } = await applyBatch(db, pipeline, chunk, { path: 'repair', writes: 'missing' });
  await applyBatch(db, pipeline, candidatesOf(entries.filter(differs)), { path: 'repair', settle: true });
}

/** Runs staging through the transform and compares with the clean tables. Each chunk is read at one moment, without locks. */
export async function verify(
  db: Database,
  pipeline: Pipeline,
  { repair, examples, signal, onProgress }: VerifyOptions,
): Promise<Verified> {
  const { sql } = await db.table(pipeline.database, pipeline.table);
  const [range] = await db.rows<{ first: Id | null; last: Id | null }>(
    `SELECT MIN(id) AS first, MAX(id) AS last FROM ${sql}`,
  );
  const { first, last } = range!;
  const mode: Mode = { path: 'verify', writes: 'none', memory: new Map<string, Row>() };
  const ledger = new Ledger(pipeline.sink.tables, examples);
  const counts = { checked: 0, mislinked: 0, pending: 0, parked: 0, unstorable: 0 };
  const findings: Finding[] = [];
  let remaining = 0;

  for (let after = ''; last !== null;) {
    signal.throwIfAborted();
    const chunk = await db.rows<Candidate>(
      `SELECT id FROM ${sql} WHERE id <= ${idList([last])} ${after} ORDER BY id LIMIT ${MAX_BATCH_ROWS}`,
    );
    if (chunk.length === 0) break;
    after = `AND id > ${idList([chunk.at(-1)!.id])}`;
    const { entries, changes } = await compare(db, pipeline, chunk, mode, repair);
    for (const change of changes) ledger.add(change);
    for (const entry of entries) {
      const { id: stagingId, state, setAside, item } = entry;
      counts.checked++;
      if (state === 'pending') counts[setAside ? 'parked' : 'pending']++;
      if (item?.rejection && ++counts.unstorable <= examples)
        findings.push({ kind: 'unstorable', stagingId, ...item.rejection });
      if (isMislinked(entry) && ++counts.mislinked <= examples) {
        findings.push({ kind: 'mislinked', stagingId, stored: item!.link!, expected: item!.id! });
      }
    }
    const needsWork = (entry: Entry): boolean =>
      isMislinked(entry) || (entry.state === 'pending' && !entry.setAside);
    if (repair && (changes.length > 0 || entries.some(needsWork))) {
      await repairChunk(db, pipeline, chunk);
      const left = await compare(db, pipeline, chunk, mode);
      remaining += left.changes.length + left.entries.filter(isMislinked).length;
    }
    onProgress?.(
      counts.checked,
      (Number(chunk.at(-1)!.id) - Number(first) + 1) / (Number(last) - Number(first) + 1),
    );
  }
  for (const change of await finishRun(
    db,
    pipeline,
    repair ? { ...mode, path: 'repair', writes: 'all' } : mode,
  ))
    ledger.add(change);

  const total = (outcome: 'inserted' | 'changed'): number =>
    ledger.counts.reduce((sum, table) => sum + table[outcome], 0);
  const wrong = ledger.examples.map(({ outcome, table, id, key, differences, stagingId }): Finding => {
    return { kind: outcome === 'inserted' ? 'missing' : 'different', table, id, key, differences, stagingId };
  });
  return {
    pipeline: pipeline.name,
    missing: total('inserted'),
    different: total('changed'),
    ...counts,
    remaining: repair ? remaining : undefined,
    findings: [...wrong, ...findings],
  };
}
