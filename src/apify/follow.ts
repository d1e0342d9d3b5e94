import { LandfallError } from '../common/errors.js';
import { sleep } from '../common/lifecycle.js';
import type { Transaction } from '../mysql/session.js';
import type { RemoteRun } from './apify.js';
import type { Turn } from './context.js';
import { closeRun, exclusively, readRun, updateRun, type Run, type RunStatus } from './ledger.js';
import { findStarted, start, type Order } from './start.js';

export interface Ending {
  status: RunStatus;
  note: string | null;
}

/** What a stage does with a run's items. Each call shares a transaction with the run's record, so it counts once. */
export interface Reader {
  /** Takes the items all at once, when the run has ended, rather than as they come. */
  atEnd?: boolean;
  take(tx: Transaction, run: Run, items: unknown[]): Promise<Partial<Run>>;
  /** May change the verdict. Also called for a run that never started. */
  finish(tx: Transaction, run: Run, ending: Ending): Promise<Ending>;
}

const PAGE = 250;
/** An actor that is paid by the event stops short of its cap, and calls that a success. */
const NEAR_CAP = 0.95;

function judge(run: Run, remote: RemoteRun | undefined, expired: boolean): Ending {
  if (run.stop_reason === 'cached')
    return { status: 'succeeded', note: 'Stopped at a page that was already cached.' };
  if (run.stop_reason === 'unreadable') {
    return {
      status: 'failed',
      note: 'No item has a url. Name the field in jobs.fields.url in landfall.config.js.',
    };
  }
  if (!remote || expired)
    return { status: 'lost', note: 'Apify deleted the run or its items before they were all read.' };
  if (
    run.stop_reason === 'cost' ||
    (remote.status === 'SUCCEEDED' && (remote.costUsd ?? 0) >= run.cap_usd * NEAR_CAP)
  ) {
    const note = `It reached its cap of $${run.cap_usd.toFixed(2)}. Raise the actor's maxUsd or LANDFALL_APIFY_MAX_RUN_USD.`;
    return { status: 'incomplete', note };
  }
  const status = remote.status.toLowerCase() as RunStatus;
  return { status, note: status === 'succeeded' ? null : remote.message };
}

/**
 * Takes a recorded run to its end: starts it if there is an order, else finds it, and reads it from where
 * reading stopped. If this throws, the record stays open, the run goes on, and the stage's next turn resumes it.
 */
export async function follow(turn: Turn, recorded: Run, reader: Reader, order?: Order): Promise<Run> {
  const { db, apify, signal } = turn;
  const log = turn.log.child({ stage: recorded.stage, source: recorded.source, run: recorded.id });
  let run = recorded;

  const write = async (work: (tx: Transaction) => Promise<Run>): Promise<void> => {
    run = await exclusively(db, async (tx) => {
      const now = await readRun(tx, run.id);
      if (now.items_read !== run.items_read || now.finished_at !== null) {
        throw new LandfallError(`Another instance has taken over ${run.stage}.`);
      }
      return work(tx);
    });
  };
  const take = (items: unknown[]): Promise<void> =>
    write(async (tx) =>
      updateRun(tx, run, {
        ...(await reader.take(tx, run, items)),
        items_read: run.items_read + items.length,
      }),
    );
  const close = async (ending: Ending, cost_usd: number | null): Promise<Run> => {
    await write(async (tx) => closeRun(tx, run, { ...(await reader.finish(tx, run, ending)), cost_usd }));
    const { status, items_read: items, cost_usd: costUsd, note } = run;
    log[status === 'succeeded' ? 'info' : 'warn']({ status, items, costUsd, note }, 'run ended');
    return run;
  };

  if (run.apify_run_id === null) {
    const started = await (order ? start(turn, run, order) : findStarted(turn, run));
    if ('never' in started) return close({ status: 'not-started', note: started.never }, 0);
    run = await updateRun(db, run, { status: 'running', apify_run_id: started.id });
  }
  const id = run.apify_run_id!;
  log.info({ apifyRun: id }, order ? 'run started' : 'run resumed');

  const held: unknown[] = [];
  let aborted = false;
  let expired = false;
  let remote: RemoteRun | undefined;
  // The status is read before the items: only an empty page after the ending shows that all were read.
  while ((remote = await apify.run(id))) {
    if (remote.costUsd !== run.cost_usd) run = await updateRun(db, run, { cost_usd: remote.costUsd });
    // Apify enforces the cap only on actors that are paid by the event.
    if (!remote.ended && !run.stop_reason && (remote.costUsd ?? 0) >= run.cap_usd) {
      run = await updateRun(db, run, { stop_reason: 'cost' });
    }
    let page: unknown[] | undefined = [];
    do {
      if (run.stop_reason && !remote.ended && !aborted) aborted = (await apify.abort(id), true);
      if (reader.atEnd && !remote.ended) break;
      page = await apify.items(remote.datasetId, run.items_read + held.length, PAGE);
      if (page && reader.atEnd) held.push(...page);
      else if (page?.length) await take(page);
    } while (page?.length && (remote.ended || page.length === PAGE || (run.stop_reason && !aborted)));
    expired = !page;
    if (remote.ended) break;
    await sleep(turn.pollMs, signal);
    signal.throwIfAborted();
  }
  if (held.length > 0) await take(held);
  // The cost settles a moment after the ending.
  const last = remote && ((await apify.run(id)) ?? remote);
  return close(judge(run, last, expired), last?.costUsd ?? null);
}
