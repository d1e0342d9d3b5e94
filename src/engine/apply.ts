// Every driver hands its rows to applyBatch, which is why they all give the same tables. A batch is one transaction:
//
// 1. The staging rows are locked by id. If a row is still there, the table decides what it holds and whether it
//    is done. If it is gone, the event's copy is used. A row that is forgotten goes no further (forgotten.ts).
// 2. Each row gets its version (versions.ts), and goes through the transform.
// 3. The sink finds and locks the clean rows. Provenance tells it which versions they hold, and each column
//    takes the value of the newest version that sets it. So rows may come in any order, and any number of times.
// 4. Provenance, parked rows, warnings and the done marks are written, and commit with the clean rows.
//    A version that no event has yet goes into the outbox, so that a replay can give it again.
//
// If MySQL refuses a value, it does not say whose. The batch then runs once more, in pieces under savepoints,
// until the rows at fault are found and parked. Any other error is an outage: it is thrown and parks nothing.
import { sleep } from '../common/lifecycle.js';
import type { Database } from '../mysql/database.js';
import { breaksKey, isBadValue, isConflict } from '../mysql/errors.js';
import { TooManyBytes } from '../mysql/select-rows.js';
import type { Transaction } from '../mysql/session.js';
import { nothingApplied, type Applied, type Candidate, type Run } from './batch.js';
import type { Change, Pipeline, Problem } from './pipeline.js';
import type { Policy } from './policies.js';
import { applySteps, targetOf, type Job } from './steps.js';
import { Rejection } from './transform.js';

/** A lone row can lose a race once for each table, so it gets this many tries. */
const MAX_TRIES = 6;

function combine(parts: Applied[]): Applied {
  const all = nothingApplied();
  for (const part of parts)
    for (const name of ['synced', 'parked', 'skipped', 'warnings'] as const) all[name] += part[name];
  all.entries = parts.flatMap(({ entries }) => entries);
  all.changes = parts.flatMap(({ changes }) => changes);
  all.locked = parts.flatMap(({ locked }) => locked);
  return all;
}

/** What to park a row with, if the error is one that a row can cause. */
function problemIn(error: unknown): Problem | undefined {
  if (error instanceof Rejection) return error.problem;
  if (!isBadValue(error) && !(isConflict(error) && breaksKey(error))) return undefined;
  const field = /column '([^']+)'/i.exec(error.message)?.[1] ?? 'row';
  const fix = 'Correct the row or the table, then run `landfall problems retry`.';
  return { field, cause: 'refused', message: `${error.message} ${fix}` };
}

/**
 * A piece that fails is halved, and one that succeeds is followed by a larger one. So one bad row costs about
 * twenty pieces, and a batch of bad rows about one for each.
 */
async function applyInPieces(job: Job, tx: Transaction, candidates: Candidate[]): Promise<Applied> {
  const parts: Applied[] = [];
  const rejections = new Map<Candidate, Problem>();
  let conflicts: string[] = [];
  await tx.run('SAVEPOINT piece');
  for (let at = 0, size = Math.ceil(candidates.length / 2); at < candidates.length;) {
    const piece = candidates.slice(at, at + size);
    try {
      parts.push(await applySteps(job, tx, piece));
      await tx.run('SAVEPOINT piece');
      [at, size, conflicts] = [at + size, 2 * size, []];
    } catch (error) {
      const problem = problemIn(error);
      if (!problem) throw error;
      await tx.run('ROLLBACK TO piece');
      size = Math.ceil(piece.length / 2);
      // A row that only lost a race finds the winner the next time. One that is at fault fails alike again.
      const mayBeRace =
        isConflict(error) && !conflicts.includes(problem.message) && conflicts.length < MAX_TRIES;
      conflicts = piece.length === 1 && mayBeRace ? [...conflicts, problem.message] : [];
      if (piece.length === 1 && !mayBeRace) rejections.set(candidates[at++]!, problem);
    }
  }
  if (rejections.size > 0) parts.push(await applySteps(job, tx, [...rejections.keys()], rejections));
  return combine(parts);
}

async function apply(job: Job, candidates: Candidate[]): Promise<Applied> {
  const transaction = (work: (tx: Transaction) => Promise<Applied>): Promise<Applied> =>
    job.db.transaction(work, { readOnly: job.policy.writes === 'none' });
  const alone = candidates.length === 1;
  for (let tries = 1, inPieces = false; ; tries++) {
    try {
      return await transaction((tx) => (inPieces ? applyInPieces : applySteps)(job, tx, candidates));
    } catch (error) {
      if (problemIn(error) && !inPieces) {
        // Most conflicts are races between batches, which a second try settles.
        inPieces = !isConflict(error) || tries > 1;
      } else if (isConflict(error) && tries < (alone ? MAX_TRIES : 3))
        await sleep(Math.random() * 10 * tries);
      else if (!alone && (isConflict(error) || error instanceof TooManyBytes)) {
        const half = candidates.length >> 1;
        return combine([
          await apply(job, candidates.slice(0, half)),
          await apply(job, candidates.slice(half)),
        ]);
      } else if (error instanceof TooManyBytes) {
        const message = 'The rows that it gives are too large for one statement. Make them fewer or smaller.';
        const rejections = new Map([[candidates[0], { field: 'row', cause: 'too-much-output', message }]]);
        return transaction((tx) => applySteps(job, tx, candidates, rejections));
      } else throw error;
    }
  }
}

export async function applyBatch(
  db: Database,
  pipeline: Pipeline,
  candidates: Candidate[],
  policy: Policy,
  run: Run = {},
): Promise<Applied> {
  return candidates.length === 0 ? nothingApplied() : apply({ db, pipeline, policy, ...run }, candidates);
}

/** Ends a run in which the sink was shown every row, with the same `run.memory` throughout. */
export function finishRun(db: Database, pipeline: Pipeline, policy: Policy, run: Run): Promise<Change[]> {
  const finish = async (tx: Transaction): Promise<Change[]> => {
    const target = await targetOf({ db, pipeline, policy, ...run }, tx);
    await pipeline.sink.finish?.(target);
    return target.changes ?? [];
  };
  return db.transaction(finish, { readOnly: policy.writes === 'none' });
}
