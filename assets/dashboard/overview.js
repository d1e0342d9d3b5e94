/** @import { Verdict } from './hero.js' */
/** @import { PartError, Status } from './types.js' */
import { h } from './dom.js';
import { ago, capped, clock, count, duration, TONES } from './format.js';
import { chip, remark, serverChip } from './hero.js';

const SHOWN_ERRORS = 5;

/** Every broken hop, and each reason once, however many pipelines share it. @param {Status} status */
function faultsOf({ pipelines }) {
  const all = pipelines.flatMap(({ name, level, faults }) =>
    faults.map((fault) => ({ name, level, ...fault })),
  );
  return all
    .filter((fault, index) => all.findIndex(({ reason }) => reason === fault.reason) === index)
    .map(({ reason, help, level }) => {
      const names = [...new Set(all.filter((one) => one.reason === reason).map(({ name }) => name))];
      const subject =
        names.length > 1 && names.length === pipelines.length ? 'all pipelines' : names.join(', ');
      return remark({ subject, message: reason, help, tone: TONES[level] });
    });
}

/** @param {PartError} error */
function errorRemark({ part, pipeline, instance, message, ageSeconds, failingSeconds, current }) {
  const lasting = failingSeconds >= 2 ? `, after failing for ${duration(failingSeconds)}` : '';
  return remark({
    subject: pipeline ? `${pipeline} ${part}` : part,
    message,
    help: null,
    tone: current ? 'warn' : 'unknown',
    aside: `${ago(ageSeconds)}${lasting}, on ${instance}`,
  });
}

/** They are folded away once they are over, or where a verdict already quotes them. @param {Status} status */
function lastErrors({ errors, pipelines }) {
  if (errors.length === 0) return false;
  const reasons = pipelines.flatMap(({ faults }) => faults.map(({ reason }) => reason)).join();
  const news = errors
    .filter(({ current, message }) => current && !reasons.includes(message))
    .slice(0, SHOWN_ERRORS);
  const rest = errors.filter((error) => !news.includes(error));
  return h(
    '.errors',
    h('ul.remarks', news.map(errorRemark)),
    rest.length > 0 &&
      h(
        'details',
        h(
          'summary',
          `Last errors of ${count(rest.length)} ${rest.length === 1 ? 'part' : 'parts'}, the newest ${ago(rest[0]?.ageSeconds)}`,
        ),
        h('ul.remarks', rest.map(errorRemark)),
      ),
  );
}

/** Parked rows get one line, since their causes are on this page. @param {Status} status */
function noticesOf({ notices, pipelines }) {
  const others = notices.filter(({ help, level }) => level !== 'ok' || !help.endsWith('#rows-parked'));
  const counts = pipelines.flatMap(({ name, parked, parkedCapped }) =>
    parked ? [`${capped(parked, parkedCapped)} in ${name}`] : [],
  );
  return [
    ...others.map((notice) => remark({ ...notice, tone: notice.level === 'ok' ? 'unknown' : 'warn' })),
    others.length < notices.length &&
      h(
        'li.unknown',
        h('b', 'Parked rows'),
        `${counts.join(', ')}. `,
        h('a.help', { href: '#problems' }, 'See the causes'),
      ),
  ];
}

/** @param {Status} status @returns {Verdict} */
export function verdictOf(status) {
  const { summary, level, mysql, kafka, reader, at } = status;
  const chores = [
    ...(reader?.snapshots ?? []).map(
      ({ table, published }) => `snapshot of ${table} at ${count(published)} rows`,
    ),
    ...(reader?.outboxBatches ? [`${capped(reader.outboxBatches, reader.outboxCapped)} in the outbox`] : []),
  ];
  return {
    tone: TONES[level],
    headline: summary,
    note: [`Checked at ${clock(at)}`, ...chores].join(' · '),
    chips: [
      serverChip('MySQL', mysql),
      chip('Reader', reader && reader.up, reader ? (reader.up ? 'up' : 'down') : 'not known'),
      serverChip('Kafka', kafka),
    ],
    lists: [
      h('ul.remarks.faults', faultsOf(status)),
      h('ul.remarks.notices', noticesOf(status)),
      lastErrors(status),
    ],
  };
}
