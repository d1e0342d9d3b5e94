// Burrow's window rules, with the age of the oldest event standing in for the history that a new process lacks.
import { counted } from '../common/text.js';
import type { Hop, Judgement, PartitionStatus, ReaderStatus, ServerStatus, Verdict } from './status.js';
import type { Stillness } from './trends.js';
import { formatSeconds, helpFor } from './words.js';

/** An event may wait this long, and a heartbeat be this late, before anything is called wrong. */
export const PATIENCE_SECONDS = 15;
/** Under steady load a few events are always on their way, for less than this. */
export const PASSING_SECONDS = 2;
/** The shortest watch from which standing still can be told from being between two batches. */
export const GLANCE_SECONDS = 3;

export const UP_TO_DATE = 'Up to date.';

export interface Evidence {
  mysql: ServerStatus;
  kafka: ServerStatus;
  /** Why this pipeline's table or topic cannot be read. */
  unreadable?: { hop: Hop; reason: string };
  reader: ReaderStatus | null;
  /** The change of the reader's delay, in seconds a second. */
  readerSlope: number | null;
  members: number;
  partitions: (PartitionStatus & { still: Stillness })[];
  /** The change of the lag, in events a second. */
  lagSlope: number | null;
  /** Since any process last committed a batch from the stream. */
  lastBatchSeconds: number | null;
  /** Pending rows that the stream has gone past. */
  missed: number;
  lastSweepSeconds: number | null;
  sweepIntervalSeconds: number;
}

function fault(verdict: Verdict, hop: Hop, anchor: string | null, reason: string): Judgement {
  return { verdict, reason, hop, help: anchor && helpFor(anchor), catchUpSeconds: null };
}

function fine(reason: string, catchUpSeconds: number | null = null): Judgement {
  return { verdict: 'ok', reason, hop: null, help: null, catchUpSeconds };
}

function outage({ mysql, kafka, unreadable, reader }: Evidence): Judgement | undefined {
  if (!mysql.up) return fault('mysql-down', 'staging', 'mysql-down', mysql.error!);
  if (!kafka.up) return fault('kafka-down', 'kafka', 'kafka-down', kafka.error!);
  if (mysql.error) return fault('unknown', 'staging', null, mysql.error);
  if (kafka.error) return fault('unknown', 'kafka', null, kafka.error);
  if (unreadable) return fault('unknown', unreadable.hop, null, unreadable.reason);
  if (reader!.up) return undefined;
  const { heartbeatSeconds } = reader!;
  const reason =
    heartbeatSeconds === null
      ? 'No reader has ever run, so new rows do not reach Kafka. Start `landfall run`.'
      : `No reader is at work (last heartbeat ${formatSeconds(heartbeatSeconds)} ago), so new rows do not reach Kafka. Start \`landfall run\`, or read its log.`;
  return fault('reader-down', 'reader', 'reader-down', reason);
}

function stuckPartitions({ partitions, lastBatchSeconds }: Evidence): Evidence['partitions'] {
  const overdue = partitions.filter(({ lagSeconds }) => lagSeconds > PATIENCE_SECONDS);
  // Partitions take turns, so a short watch convicts them only if none moved and no batch was written.
  const allStill =
    overdue.every(({ still }) => !still.exact && still.seconds >= GLANCE_SECONDS) &&
    (lastBatchSeconds ?? Infinity) > PATIENCE_SECONDS;
  return allStill ? overdue : overdue.filter(({ still }) => still.seconds > PATIENCE_SECONDS);
}

function consumption(evidence: Evidence): Judgement | undefined {
  const { members, partitions, lagSlope } = evidence;
  const lag = partitions.reduce((sum, one) => sum + one.lag, 0);
  const oldest = Math.max(0, ...partitions.map(({ lagSeconds }) => lagSeconds));
  const backlog = `${counted(lag, 'event')} waiting, the oldest for ${formatSeconds(oldest)}`;
  if (members === 0) {
    const reason = `No processor is running${lag > 0 ? `: ${backlog}` : ''}. Start \`landfall run\`.`;
    return fault('stopped', 'processors', 'processors-stopped', reason);
  }
  const stuck = stuckPartitions(evidence).map(({ partition }) => partition);
  if (stuck.length > 0) {
    const where = `partition${stuck.length > 1 ? 's' : ''} ${stuck.join(', ')}`;
    const reason = `Processors are running but commit nothing on ${where}: ${backlog}. Their log says why.`;
    return fault('stalled', 'processors', 'processors-stalled', reason);
  }
  if (oldest < PASSING_SECONDS) return undefined;
  if (lagSlope !== null && lagSlope < 0) {
    const seconds = lag / -lagSlope;
    return fine(`Draining a burst: ${backlog}; caught up in about ${formatSeconds(seconds)}.`, seconds);
  }
  // Processors that have only just got their partitions have had no chance yet.
  const starting = lagSlope === 0 && partitions.every(({ still }) => still.seconds < GLANCE_SECONDS);
  if (oldest <= PATIENCE_SECONDS || lagSlope === null || starting) return fine(`Working: ${backlog}.`);
  const growth =
    lagSlope >= 1 ? `grows by ${counted(Math.round(lagSlope), 'event')} a second` : 'does not shrink';
  return fault('falling-behind', 'processors', 'falling-behind', `The lag ${growth}: ${backlog}.`);
}

function reading({ reader, readerSlope }: Evidence): Judgement | undefined {
  const delay = reader!.delaySeconds ?? 0;
  if (delay <= PATIENCE_SECONDS) return undefined;
  const behind = `The reader is ${formatSeconds(delay)} behind the binlog`;
  if (readerSlope === null) return fine(`${behind}.`);
  if (readerSlope >= 0)
    return fault('falling-behind', 'reader', 'falling-behind', `${behind}, and not gaining.`);
  const seconds = delay / -readerSlope;
  return fine(`${behind}; caught up in about ${formatSeconds(seconds)}.`, seconds);
}

function sweeping({ missed, lastSweepSeconds, sweepIntervalSeconds }: Evidence): Judgement | undefined {
  if (missed === 0) return undefined;
  const rows = `The stream missed ${counted(missed, 'pending row')}`;
  if (lastSweepSeconds !== null && lastSweepSeconds < 2 * sweepIntervalSeconds + PATIENCE_SECONDS) {
    return fine(`${rows}, which the next sweep will take.`);
  }
  const since = lastSweepSeconds === null ? 'yet' : `for ${formatSeconds(lastSweepSeconds)}`;
  const reason = `${rows}, and no sweep has finished ${since}. Run \`landfall reconcile\`.`;
  return fault('unswept', 'staging', 'rows-pending-too-long', reason);
}

/** The gravest fault, or else the first thing worth saying. */
export function judge(evidence: Evidence): Judgement {
  const down = outage(evidence);
  if (down) return down;
  const found = [consumption(evidence), reading(evidence), sweeping(evidence)].filter(
    (one) => one !== undefined,
  );
  return found.find(({ verdict }) => verdict !== 'ok') ?? found[0] ?? fine(UP_TO_DATE);
}
