import { counted } from '../common/text.js';
import type { Notice, Status } from './status.js';
import { PASSING_SECONDS } from './verdict.js';
import { formatSeconds, helpFor } from './words.js';

const DAY_SECONDS = 86_400;
/** A daily crawl may run a little late. */
const SILENT_SECONDS = 26 * 3600;

const INCIDENTS: Record<string, string> = {
  'binlog-gap': 'A gap in the binlog was found',
  'events-lost': 'Kafka was found to have lost events',
};

export function noticesOf({
  pipelines,
  stages,
  incidents,
}: Pick<Status, 'pipelines' | 'stages' | 'incidents'>): Notice[] {
  const notices: Notice[] = [];
  const add = (subject: string, anchor: string, message: string): void =>
    void notices.push({ subject, message, help: helpFor(anchor) });
  for (const { pipeline, cause, ageSeconds } of incidents) {
    if (ageSeconds > DAY_SECONDS || !INCIDENTS[cause]) continue;
    add(
      pipeline,
      cause,
      `${INCIDENTS[cause]} ${formatSeconds(ageSeconds)} ago, so staging was published again.`,
    );
  }
  for (const { name, verdict, rows, pending, parked, sweep, lastWriteSeconds } of pipelines) {
    if (parked)
      add(
        name,
        'rows-parked',
        `${counted(parked, 'row')} parked. \`landfall problems list\` gives the causes.`,
      );
    if (sweep?.synced && sweep.ageSeconds < DAY_SECONDS) {
      const rescued = counted(sweep.synced, 'row');
      add(
        name,
        'reconciler-rescues-rows',
        `The last sweep rescued ${rescued} that the stream had not synced.`,
      );
    }
    if (lastWriteSeconds !== null && lastWriteSeconds > SILENT_SECONDS)
      add(name, 'crawler-silent', `The crawler last wrote ${formatSeconds(lastWriteSeconds)} ago.`);
    if (rows && pending === null && verdict !== 'unknown') {
      const message =
        'Counting the pending rows takes too long. The table may be locked, or lack an index on its done mark.';
      add(name, 'rows-pending-too-long', message);
    }
  }
  for (const { stage, failing, lastStatus, lastNote } of stages) {
    if (failing) add(stage, 'stage-failing', `The last run ended as ${lastStatus}. ${lastNote ?? ''}`.trim());
  }
  return notices;
}

/** The one sentence to read first. */
export function summaryOf({
  mysql,
  kafka,
  pipelines,
}: Pick<Status, 'mysql' | 'kafka' | 'pipelines'>): string {
  if (!mysql.up && !kafka.up) return 'MySQL and Kafka are down.';
  if (!mysql.up || !kafka.up) return `${mysql.up ? 'Kafka' : 'MySQL'} is down.`;
  if (pipelines.some(({ verdict }) => verdict === 'reader-down')) return 'The reader is down.';
  const failing = pipelines.filter(({ verdict }) => verdict !== 'ok');
  if (failing.length === 0) {
    const busy = pipelines.some(
      ({ lagSeconds, oldestPendingSeconds, catchUpSeconds }) =>
        Math.max(lagSeconds ?? 0, oldestPendingSeconds ?? 0, catchUpSeconds ?? 0) >= PASSING_SECONDS,
    );
    return busy ? 'Healthy, and catching up.' : 'All tables are fresh.';
  }
  const clauses = [...new Set(failing.map(({ verdict }) => verdict))].map((verdict) => {
    const names = failing.filter((one) => one.verdict === verdict).map(({ name }) => name);
    const all = names.length > 1 && names.length === pipelines.length;
    const state = verdict === 'unknown' ? 'not measurable' : verdict.replace('-', ' ');
    return `${all ? 'All pipelines' : names.join(', ')} ${names.length > 1 ? 'are' : 'is'} ${state}`;
  });
  return `${clauses.join('; ')}.`;
}
