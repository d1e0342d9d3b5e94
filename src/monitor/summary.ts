// The headline. It may say less than the verdicts, but never more.
import { SILENT_SECONDS } from './notices.js';
import type { Level, PipelineStatus, Status, Verdict } from './status.js';
import { formatSeconds, helpFor } from './words.js';

type Judged = Pick<Status, 'mysql' | 'kafka' | 'pipelines' | 'notices'>;

const FRESH = 'All tables are fresh.';
/** The warnings that cast no doubt on the rows that have reached staging. */
const LEAVE_TABLES_FRESH = ['stage-failing', 'part-failing', 'broker-down', 'topic-refuses-writes'].map(
  helpFor,
);

/** What follows the names of one pipeline, and of several. */
const PREDICATES: Partial<Record<Verdict, [string, string]>> = {
  unknown: ['is not measurable', 'are not measurable'],
  'topic-blocked': ['cannot write to its topic', 'cannot write to their topics'],
  throttled: ['is throttled by Kafka', 'are throttled by Kafka'],
  'not-landing': ['is not landing its rows', 'are not landing their rows'],
  'history-missing': ['lacks history that Kafka holds', 'lack history that Kafka holds'],
};

function namesOf(some: PipelineStatus[], all: PipelineStatus[]): string {
  return some.length > 1 && some.length === all.length
    ? 'all pipelines'
    : some.map(({ name }) => name).join(', ');
}

function describeFaults(pipelines: PipelineStatus[]): string {
  const verdicts = new Set(pipelines.flatMap(({ faults }) => faults.map(({ verdict }) => verdict)));
  const clauses = verdicts.delete('reader-down') ? ['The reader is down'] : [];
  for (const verdict of verdicts) {
    const some = pipelines.filter(({ faults }) => faults.some((one) => one.verdict === verdict));
    const state = verdict.replace('-', ' ');
    const [one, several] = PREDICATES[verdict] ?? [`is ${state}`, `are ${state}`];
    clauses.push(`${namesOf(some, pipelines)} ${some.length > 1 ? several : one}`);
  }
  return `${clauses.join('; ').replace(/^all pipelines/, 'All pipelines')}.`;
}

/** With no fault: what keeps the tables from being called fresh, if anything. */
function describeDoubt({ pipelines, notices }: Judged): string | undefined {
  const uncounted = pipelines.filter(({ pending }) => pending === null);
  const behind = pipelines.filter((one) => one.level !== 'ok' && !uncounted.includes(one));
  const standing = behind.filter(
    ({ catchUpSeconds, rowsPerSecond }) => catchUpSeconds === null && !rowsPerSecond,
  );
  if (standing.length > 0) return `Rows are waiting in ${namesOf(standing, pipelines)}.`;
  if (behind.some(({ catchUpSeconds }) => catchUpSeconds === null))
    return 'Rows are landing, with a backlog.';
  if (behind.length > 0) return 'Healthy, and catching up.';
  if (uncounted.length > 0)
    return `No fault is known, but the pending rows of ${namesOf(uncounted, pipelines)} could not be counted.`;

  const silent = pipelines.filter(({ lastWriteSeconds }) => (lastWriteSeconds ?? 0) > SILENT_SECONDS);
  if (silent.length > 0) {
    const age = formatSeconds(Math.min(...silent.map(({ lastWriteSeconds }) => lastWriteSeconds!)));
    return `Nothing is waiting, but no new row has come to ${namesOf(silent, pipelines).replace('all pipelines', 'any pipeline')} for ${age}.`;
  }
  const warnings = notices.filter(({ level }) => level === 'warning');
  if (warnings.length === 0) return undefined;
  const subjects = [...new Set(warnings.map(({ subject }) => subject))];
  const look = `${subjects.join(', ')} need${subjects.length > 1 ? '' : 's'} a look.`;
  const fresh = warnings.every(({ help }) => LEAVE_TABLES_FRESH.includes(help));
  return fresh ? `${FRESH} But ${look}` : `Nothing is waiting, but ${look}`;
}

/** The one sentence to read first, and its colour. */
export function summaryOf(status: Judged): { summary: string; level: Level } {
  const { mysql, kafka, pipelines } = status;
  if (!mysql.up && !kafka.up) return { summary: 'MySQL and Kafka are down.', level: 'fault' };
  if (!mysql.up || !kafka.up) return { summary: `${mysql.up ? 'Kafka' : 'MySQL'} is down.`, level: 'fault' };
  if (pipelines.some(({ faults }) => faults.length > 0)) {
    const level = pipelines.some((one) => one.level === 'fault') ? 'fault' : 'warning';
    return { summary: describeFaults(pipelines), level };
  }
  const doubt = describeDoubt(status);
  return doubt ? { summary: doubt, level: 'warning' } : { summary: FRESH, level: 'ok' };
}
