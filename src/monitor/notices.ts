import { counted } from '../common/text.js';
import { PATIENCE_SECONDS } from './evidence.js';
import type { Notice, PartError, Status } from './status.js';
import { describeBlocked } from './stream-rules.js';
import { formatSeconds, helpFor } from './words.js';

const DAY_SECONDS = 86_400;
/** A daily crawl may run a little late. */
export const SILENT_SECONDS = 26 * 3600;

/** By cause, the entry of the failures page, and what to say of an incident that long ago. */
const INCIDENTS: Record<string, [anchor: string, describe: (ago: string) => string]> = {
  'binlog-gap': [
    'binlog-gap',
    (ago) => `A gap in the binlog was found ${ago}, so staging was published again.`,
  ],
  'events-lost': [
    'events-lost',
    (ago) => `Kafka was found to have lost events ${ago}, so staging was published again.`,
  ],
  'event-skipped': [
    'event-skipped',
    (ago) => `The reader stepped over an event ${ago}. ${detailsOf('event-skipped')}`,
  ],
  'no-snapshot': [
    'snapshot-stuck',
    (ago) =>
      `A table was found ${ago} to have no key, so its old rows are in no topic. ${detailsOf('no-snapshot')}`,
  ],
};

const detailsOf = (cause: string): string => `\`landfall problems list --cause ${cause}\` says more.`;

/** A notice of the level `warning` keeps the headline from saying that all is well. */
export function notice(level: Notice['level'], subject: string, anchor: string, message: string): Notice {
  return { subject, message, help: helpFor(anchor), level };
}

function pipelineNotices(pipeline: Status['pipelines'][number]): Notice[] {
  const { name, verdict, rows, pending, parked, parkedCapped, sweep, lastWriteSeconds } = pipeline;
  const notices: Notice[] = [];
  if (parked) {
    const count = `${parkedCapped ? 'More than ' : ''}${counted(parked, 'row')}`;
    notices.push(
      notice('ok', name, 'rows-parked', `${count} parked. \`landfall problems list\` gives the causes.`),
    );
  }
  if (sweep?.synced && sweep.ageSeconds < DAY_SECONDS) {
    const message = `The last sweep rescued ${counted(sweep.synced, 'row')} that the stream had not synced.`;
    notices.push(notice('ok', name, 'reconciler-rescues-rows', message));
  }
  if (lastWriteSeconds !== null && lastWriteSeconds > SILENT_SECONDS) {
    const message = `The crawler last wrote ${formatSeconds(lastWriteSeconds)} ago.`;
    notices.push(notice('warning', name, 'crawler-silent', message));
  }
  if (rows && pending === null && verdict !== 'unknown') {
    const message =
      'Counting the pending rows takes too long. The table may be locked, or lack an index on its done mark.';
    notices.push(notice('warning', name, 'rows-pending-too-long', message));
  }
  return notices;
}

/** A part can fail while the tables stay fresh: the reconciler, a snapshot, or a second instance. */
function errorNotice({ part, pipeline, instance, message, ageSeconds, failingSeconds }: PartError): Notice {
  const when = `for ${formatSeconds(failingSeconds)}, last ${formatSeconds(ageSeconds)} ago`;
  return notice(
    'warning',
    pipeline ?? part,
    'part-failing',
    `The ${part} on ${instance} has failed ${when}. ${message}`,
  );
}

export function noticesOf({
  pipelines,
  stages,
  incidents,
  errors,
  sickBrokers,
  blockedTopics,
  reader,
}: Pick<
  Status,
  'pipelines' | 'stages' | 'incidents' | 'errors' | 'sickBrokers' | 'blockedTopics' | 'reader'
>): Notice[] {
  const notices: Notice[] = [];
  for (const { message } of sickBrokers ?? [])
    notices.push(notice('warning', 'Kafka', 'broker-down', message));
  // That of a pipeline is its verdict.
  for (const blocked of blockedTopics ?? []) {
    if (pipelines.some(({ topic }) => topic === blocked.topic)) continue;
    notices.push(notice('warning', 'Kafka', 'topic-refuses-writes', describeBlocked(blocked)));
  }
  for (const { pipeline, cause, ageSeconds } of incidents) {
    if (ageSeconds > DAY_SECONDS || !INCIDENTS[cause]) continue;
    const [anchor, describe] = INCIDENTS[cause];
    notices.push(notice('warning', pipeline, anchor, describe(`${formatSeconds(ageSeconds)} ago`)));
  }
  for (const { table, failure } of reader?.snapshots ?? []) {
    if (failure)
      notices.push(
        notice('warning', 'reader', 'snapshot-stuck', `The snapshot of ${table} fails. ${failure}`),
      );
  }
  notices.push(...pipelines.flatMap(pipelineNotices));
  for (const { stage, failing, lastStatus, lastNote } of stages) {
    const message = `The last run ended as ${lastStatus}. ${lastNote ?? ''}`.trim();
    if (failing) notices.push(notice('warning', stage, 'stage-failing', message));
  }
  // Under a fault, the parts' errors are its symptoms, and the one that explains it is in its reason.
  if (pipelines.every(({ level }) => level !== 'fault')) {
    const lasting = errors.filter(
      ({ kind, current, failingSeconds }) => kind === 'error' && current && failingSeconds > PATIENCE_SECONDS,
    );
    notices.push(...lasting.map(errorNotice));
  }
  return notices;
}
