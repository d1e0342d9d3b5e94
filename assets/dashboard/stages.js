/** @import { Status } from './types.js' */
import { h, table } from './dom.js';
import { ago, count } from './format.js';

/** @param {Status} status */
export function stageTable({ stages, at }) {
  /** @param {string | null} time */
  const since = (time) => (time ? ago((Date.parse(at) - Date.parse(time)) / 1000) : 'never');
  const rows = stages.map(
    ({ stage, failing, lastStatus, lastStartedAt, lastSuccessAt, items, costTodayUsd }) => [
      h('b', stage),
      h(`span.pill.${failing ? 'bad' : lastStatus === 'succeeded' ? 'good' : 'unknown'}`, lastStatus),
      since(lastStartedAt),
      since(lastSuccessAt),
      count(items),
      `$${costTodayUsd.toFixed(2)}`,
    ],
  );
  const head = ['Stage', 'Last run', 'Started', 'Last success', 'Items, all time', 'Cost today'];
  return rows.length > 0 ? [h('h2', 'Apify stages'), h('.card.roomy', table(head, rows, 4))] : [];
}
