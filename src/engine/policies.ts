import type { Target } from './pipeline.js';

/** What a batch is counted under. `repair` is `verify --repair`, and `retry` is `problems retry`. */
export type Path = 'stream' | 'reconciler' | 'retry' | 'replay' | 'repair' | 'verify' | 'undo';

/** All that differs between the drivers of `applyBatch`. */
export interface Policy {
  path: Path;
  /** `arrivals` are rows that are not done. `all` looks at done rows too, and reports on every clean row. */
  rows: 'arrivals' | 'all';
  writes: Target['writes'];
  /** Whether a pause stops it. What an operator starts to mend the tables goes on. */
  pausable?: boolean;
  /** What to do with a row that is still pending. A driver that will not write it whole must not mark it done. */
  pending: 'apply' | 'skip';
  /** What to do with a row that is parked with this very content. */
  parked: 'retry' | 'skip';
  /** What to do with a staging row that another transaction has locked. */
  locked: 'wait' | 'skip';
  /**
   * When to look in staging for later rows of the same identity, which only provenance makes needless.
   * `first` is slower, but makes and reports no passing change.
   */
  duplicates: 'first' | 'if-changed' | 'never';
}

/** A driver that revisits rows makes a quick pass over all, and a thorough one over those that would change. */
export interface TwoPasses {
  quick: Policy;
  thorough: Policy;
}

const ARRIVALS = { rows: 'arrivals', pending: 'apply', writes: 'all', duplicates: 'if-changed' } as const;

function twoPasses(
  path: Path,
  parked: Policy['parked'],
  writes: 'all' | 'none',
  pending: Policy['pending'] = 'apply',
): TwoPasses {
  const common = { path, parked, pending, rows: 'all', locked: 'wait' } as const;
  return {
    quick: { ...common, writes: writes === 'all' ? 'missing' : 'none', duplicates: 'never' },
    thorough: { ...common, writes, duplicates: 'first' },
  };
}

export const POLICIES = {
  stream: { ...ARRIVALS, path: 'stream', pausable: true, parked: 'retry', locked: 'wait' },
  sweep: { ...ARRIVALS, path: 'reconciler', pausable: true, parked: 'skip', locked: 'skip' },
  retry: { ...ARRIVALS, path: 'retry', parked: 'retry', locked: 'wait' },
  replay: twoPasses('replay', 'retry', 'all'),
  preview: twoPasses('replay', 'retry', 'none'),
  // Its quick pass writes nothing, since an older version that it inserted could not be overwritten.
  fill: {
    quick: twoPasses('replay', 'retry', 'none', 'skip').quick,
    thorough: twoPasses('replay', 'retry', 'all', 'skip').thorough,
  },
  repair: twoPasses('repair', 'retry', 'all'),
  verify: twoPasses('verify', 'skip', 'none', 'skip'),
} satisfies Record<string, Policy | TwoPasses>;
