import { h, prose, table } from './dom.js';
import { ago, clock, count, toneOf } from './format.js';
import { pipelineCard } from './pipelines.js';

const remark = ({ subject, message, help }) =>
  h('li', h('b', subject), h('span', prose(message), ' ', help && h('span.help', help)));

/** Each reason once, however many pipelines share it. */
function faultsOf({ pipelines }) {
  const failing = pipelines.filter(({ verdict }) => verdict !== 'ok');
  return [...new Set(failing.map(({ reason }) => reason))].map((message) => {
    const alike = failing.filter(({ reason }) => reason === message);
    const all = alike.length > 1 && alike.length === pipelines.length;
    return {
      subject: all ? 'all pipelines' : alike.map(({ name }) => name).join(', '),
      message,
      help: alike[0].help,
    };
  });
}

function chip(name, up, detail) {
  return h(`li.chip.${up === null ? 'unknown' : up ? 'good' : 'bad'}`, h('i'), h('b', name), detail);
}

const serverChip = (name, { up, error }) => chip(name, !error, !up ? 'down' : error ? 'refuses' : 'up');

export function overview(status) {
  const { summary, mysql, kafka, reader, pipelines, notices, at } = status;
  const tones = pipelines.map(({ verdict }) => toneOf(verdict));
  const faults = faultsOf(status);
  const chores = [
    ...(reader?.snapshots ?? []).map(
      ({ table, published }) => `snapshot of ${table} at ${count(published)} rows`,
    ),
    ...(reader?.outboxBatches ? [`${count(reader.outboxBatches)} in the outbox`] : []),
  ];
  return [
    h(
      `section.hero.${['bad', 'warn'].find((tone) => tones.includes(tone)) ?? 'good'}`,
      h('i.sign'),
      h('.headline', h('h1', summary), h('p', [`Checked at ${clock(at)}`, ...chores].join(' · '))),
      h(
        'ul.chips',
        serverChip('MySQL', mysql),
        chip('Reader', reader && reader.up, reader ? (reader.up ? 'up' : 'down') : 'not known'),
        serverChip('Kafka', kafka),
      ),
      faults.length > 0 && h('ul.remarks.faults', faults.map(remark)),
      notices.length > 0 && h('ul.remarks.notices', notices.map(remark)),
    ),
  ];
}

/** Replaces the verdict, because an old "fresh" would be a lie. */
export function lostContact(cause, lastAt) {
  const shown = lastAt ? `What follows is from ${clock(lastAt)}. ` : '';
  return [
    h(
      'section.hero.bad',
      h('i.sign'),
      h('.headline', h('h1', 'Landfall does not answer.'), h('p', `${shown}Trying again (${cause}).`)),
    ),
  ];
}

function stageTable({ stages, at }) {
  const since = (time) => (time ? ago((Date.parse(at) - Date.parse(time)) / 1000) : 'never');
  const rows = stages.map(
    ({ stage, failing, lastStatus, lastStartedAt, lastSuccessAt, items, costTodayUsd }) => [
      h('b', stage),
      h(`span.pill.${failing ? 'bad' : 'good'}`, lastStatus),
      since(lastStartedAt),
      since(lastSuccessAt),
      count(items),
      `$${costTodayUsd.toFixed(2)}`,
    ],
  );
  const head = ['Stage', 'Last run', 'Started', 'Last success', 'Items', 'Cost today'];
  return rows.length > 0 && h('section.stages', h('h2', 'Apify stages'), h('.card', table(head, rows, 4)));
}

function problemList({ problems, mysql }) {
  const items = problems.map(({ pipeline, kind, rowId, field, cause, message, ageSeconds }) =>
    h(
      'li',
      h(`span.pill.${kind === 'parked' ? 'bad' : 'warn'}`, kind),
      h(
        'span.where',
        h('b', pipeline),
        rowId !== null && ` row ${rowId}`,
        h('small', h('bdi', field), ` · ${cause}`),
      ),
      h('span.message', message),
      h('span.when', ago(ageSeconds)),
    ),
  );
  const nothing = h(
    'p.card.empty',
    mysql.error ? 'Problems are kept in MySQL, which cannot be read.' : 'No parked rows and no warnings.',
  );
  return h('section', h('h2', 'Recent problems'), items.length > 0 ? h('ul.card.problems', items) : nothing);
}

export function details(status) {
  const cards = status.pipelines.map((pipeline, index) => pipelineCard(pipeline, index, status));
  return [h('section', h('h2', 'Pipelines'), cards), stageTable(status), problemList(status)];
}
