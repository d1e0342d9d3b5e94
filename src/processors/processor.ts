import { requestSnapshot } from '../cdc/snapshot-requests.js';
import { Bell, onAbort, persevere, sleep, together, type Part } from '../common/lifecycle.js';
import type { Logger } from '../common/log.js';
import { formatCount } from '../common/text.js';
import type { Database } from '../mysql/database.js';
import { applyBatch } from '../pipeline/apply.js';
import type { Applied, Candidate } from '../pipeline/batch.js';
import { MAX_BATCH_ROWS } from '../pipeline/limits.js';
import { isPending, type Pipeline } from '../pipeline/pipeline.js';
import { addProblems, md5, type NewProblem } from '../pipeline/problems.js';
import { TopicAdmin } from '../topics/admin.js';
import { withKafka, type KafkaClient } from '../topics/client.js';
import { candidateOf, isEvent } from '../topics/events.js';
import { Fetcher, type Fetched, type TopicRecord } from '../topics/fetcher.js';
import { Member, type Share } from '../topics/membership.js';
import { groupOf, topicOf, type KafkaSettings } from '../topics/settings.js';

export interface ProcessorOptions {
  db: Database;
  kafka: KafkaSettings;
  pipeline: Pipeline;
  log: Logger;
  /** Called right after each batch's commit. */
  onApplied?: (pipeline: Pipeline, applied: Applied) => void;
  /** Called when the group has given this instance its partitions. */
  onReady?: () => void;
}

const FETCH_WAIT_MS = 5000;
const COMMIT_EVERY_MS = 100;
/** How long a stop waits for Kafka to take the last offsets. */
const GRACE_MS = 5000;
const KEPT_GARBAGE_BYTES = 64 * 1024;

/** Where each partition resumes. History that is gone is reported, and made up from staging. */
async function resumeAt(
  { db, kafka, pipeline, log }: ProcessorOptions,
  admin: TopicAdmin,
  partitions: number[],
): Promise<Map<number, number>> {
  const topic = topicOf(kafka, pipeline);
  const committed = await admin.committed(groupOf(kafka, pipeline), topic);
  const positions = new Map<number, number>();
  for (const { partition, low, high } of await admin.ranges(topic)) {
    if (!partitions.includes(partition)) continue;
    const offset = committed.get(partition) ?? 0;
    positions.set(partition, offset < low || offset > high ? low : offset);
    if (positions.get(partition) === offset) continue;
    const loss =
      offset < low
        ? `${formatCount(low - offset)} events were removed from ${topic}, partition ${partition}, before they were processed.`
        : `${topic}, partition ${partition}, has lost events that were already processed.`;
    const message = `${loss} Staging is published again. \`landfall doctor\` checks the topic's retention.`;
    const origin = { topic, partition, offset };
    const problem = { field: 'topic', cause: 'events-lost', message, origin, contentHash: md5(message) };
    await db.transaction(async (tx) => {
      await addProblems(tx, [{ ...problem, pipeline: pipeline.name, kind: 'warning' }]);
      await requestSnapshot(tx, pipeline, 'events lost');
    });
    log.error(message);
  }
  return positions;
}

async function applyRecords(
  { db, pipeline, onApplied }: ProcessorOptions,
  topic: string,
  records: TopicRecord[],
): Promise<void> {
  const candidates: Candidate[] = [];
  const garbage: NewProblem[] = [];
  for (const { value, partition, offset } of records) {
    const origin = { topic, partition, offset };
    const found = candidateOf(value, origin);
    if (!isEvent(found)) {
      const copy = { bytes: value?.subarray(0, KEPT_GARBAGE_BYTES) ?? null };
      garbage.push({
        ...found,
        pipeline: pipeline.name,
        kind: 'parked',
        gone: true,
        origin,
        copy,
        contentHash: md5(JSON.stringify(origin)),
      });
    } else if (isPending(pipeline, found.copy!)) candidates.push(found);
  }
  await addProblems(db, garbage);
  if (candidates.length === 0) return;
  const applied = await applyBatch(db, pipeline, candidates, { path: 'stream' });
  onApplied?.(pipeline, applied);
}

/** Applies some partitions' records in order, and tells how far MySQL has committed. */
async function runLane(
  options: ProcessorOptions,
  positions: Map<number, number>,
  onDone: (records: TopicRecord[]) => void,
  signal: AbortSignal,
): Promise<void> {
  const topic = topicOf(options.kafka, options.pipeline);
  await withKafka(options.kafka, async (client) => {
    const fetcher = new Fetcher(client, topic);
    const forget = onAbort(signal, () => client.close());
    const fetchMore = (): Promise<Fetched> => {
      const fetching = fetcher.fetch(positions, FETCH_WAIT_MS);
      fetching.catch(() => undefined);
      return fetching;
    };
    try {
      for (let next = fetchMore(); !signal.aborted;) {
        const { records, behind } = await next;
        // Fetching early would split what arrives meanwhile into two batches, unless there is a backlog.
        const early = behind ? fetchMore() : undefined;
        const size = Math.ceil(records.length / Math.ceil(records.length / MAX_BATCH_ROWS));
        for (let start = 0; start < records.length; start += size) {
          const batch = records.slice(start, start + size);
          const work = (): Promise<boolean> => applyRecords(options, topic, batch).then(() => true);
          if (!(await persevere(work, options.log, signal))) return;
          onDone(batch);
        }
        next = early ?? fetchMore();
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      forget();
    }
  });
}

/** One lane for each broker, so that no fetch waits for another. Two at least, so that Node and MySQL overlap. */
async function lanesOf(client: KafkaClient, topic: string, partitions: number[]): Promise<number[][]> {
  const lanes = Object.values(await new Fetcher(client, topic).byLeader(partitions));
  if (lanes.length > 1 || partitions.length < 2) return lanes;
  return [0, 1].map((lane) => partitions.filter((_, index) => index % 2 === lane));
}

async function workShare(
  options: ProcessorOptions,
  client: KafkaClient,
  admin: TopicAdmin,
  share: Share,
  signal: AbortSignal,
): Promise<void> {
  const { kafka, pipeline, log, onReady } = options;
  const done = await resumeAt(options, admin, share.partitions);
  const lanes = await lanesOf(client, topicOf(kafka, pipeline), share.partitions);
  log.info({ partitions: share.partitions }, 'processing');
  onReady?.();

  const progress = new Bell();
  let uncommitted = done.size > 0;
  const commit = async (): Promise<void> => {
    if (!uncommitted) return;
    uncommitted = false;
    await share.commit(done);
  };
  const onDone = (records: TopicRecord[]): void => {
    for (const { partition, offset } of records) done.set(partition, offset + 1);
    uncommitted = true;
    progress.ring();
  };
  const keepCommitting: Part = async (alive) => {
    while (!alive.aborted) {
      await commit();
      await sleep(COMMIT_EVERY_MS, alive);
      if (!uncommitted) await progress.wait(alive);
    }
  };
  const parts = lanes.map((lane): Part => {
    const positions = new Map(lane.map((partition) => [partition, done.get(partition)!]));
    return (alive) => runLane(options, positions, onDone, alive);
  });
  await together([...parts, keepCommitting], signal);
  await commit();
}

/** Applies a pipeline's events as a member of its consumer group. Offsets are committed after MySQL commits. */
export async function runProcessor(options: ProcessorOptions, signal: AbortSignal): Promise<void> {
  const { kafka, pipeline, log } = options;
  const topic = topicOf(kafka, pipeline);
  const member = new Member(groupOf(kafka, pipeline), topic);
  const attempt = (): Promise<void> =>
    withKafka(kafka, async (client) => {
      const forget = onAbort(signal, () => setTimeout(() => client.close(), GRACE_MS).unref());
      try {
        const admin = new TopicAdmin(client);
        await admin.create([topic]);
        await member.serve(client, signal, (share, held) => workShare(options, client, admin, share, held));
      } finally {
        forget();
      }
    });
  await persevere(attempt, log, signal);
}
