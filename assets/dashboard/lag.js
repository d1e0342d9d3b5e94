// The page of `landfall lag --serve`.
/** @import { Verdict } from './hero.js' */
/** @import { LagOverview } from './types.js' */
import { get } from './api.js';
import { updateCharts } from './charts.js';
import { find, h, show } from './dom.js';
import { clock, counted, TONES, words } from './format.js';
import { GROUP_TONES, groupTable, loadOpenGroups } from './groups.js';
import { chip, remark, serverChip } from './hero.js';
import { poll } from './poll.js';

const filter = /** @type {HTMLInputElement} */ (find('#filter'));
/** @type {LagOverview | undefined} */
let last;

function drawGroups() {
  if (!last) return;
  const text = filter.value.trim().toLowerCase();
  const groups = last.groups.filter(({ name, topics }) =>
    [name, ...topics].some((one) => one.toLowerCase().includes(text)),
  );
  const nothing = last.kafka.error
    ? 'The groups cannot be read.'
    : text
      ? 'No group or topic matches.'
      : 'No groups.';
  show(find('#groups'), [groups.length > 0 ? groupTable(groups, drawGroups) : h('p.card.empty', nothing)]);
}

filter.addEventListener('input', () => {
  drawGroups();
  updateCharts({ matching: filter.value.trim() });
});

/** @param {LagOverview} status @returns {Verdict} */
function verdictOf({ level, summary, at, kafka, groups }) {
  const counts = [...new Set(groups.map(({ verdict }) => verdict))].map((verdict) => {
    const number = groups.filter((group) => group.verdict === verdict).length;
    return h(`li.chip.${GROUP_TONES[verdict]}`, h('i'), h('b', number), words(verdict));
  });
  const trouble =
    kafka.error &&
    remark({ subject: 'Kafka', message: kafka.error, help: 'docs/failures.md#kafka-down', tone: 'bad' });
  return {
    tone: groups.length === 0 && level === 'ok' ? 'unknown' : TONES[level],
    headline: summary,
    note: [`Checked at ${clock(at)}`, kafka.address, kafka.brokers && counted(kafka.brokers, 'broker')]
      .filter(Boolean)
      .join(' · '),
    chips: [
      kafka.error && kafka.brokers ? chip('Kafka', false, 'partly up') : serverChip('Kafka', kafka),
      ...counts,
    ],
    lists: [h('ul.remarks.faults', trouble)],
  };
}

async function load() {
  /** @type {[LagOverview, void]} */
  const [status] = await Promise.all([get('api/groups'), loadOpenGroups()]);
  return status;
}

await poll(load, verdictOf, (status) => {
  last = status;
  drawGroups();
  updateCharts();
});
