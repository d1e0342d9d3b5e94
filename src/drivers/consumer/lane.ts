import { onAbort, retryUntilStopped } from '../../common/lifecycle.js';
import type { Logger } from '../../common/log.js';
import type { Database } from '../../mysql/database.js';
import { applyBatch } from '../../engine/apply.js';
import type { Applied, Candidate } from '../../engine/batch.js';
import { inBatches, LANES } from '../../engine/limits.js';
import { isPending, type Pipeline } from '../../engine/pipeline.js';
import { addProblems, md5, type NewProblem } from '../../problems/store.js';
import { withKafka, type KafkaClient } from '../../kafka/client.js';
import { candidateOf, isEvent } from '../../events/events.js';
import { Fetcher, type Fetched, type TopicRecord } from '../../kafka/fetcher.js';
import { topicOf, type KafkaSettings } from '../../kafka/settings.js';

export interface LaneOptions {
  db: Database;
  kafka: KafkaSettings;
  pipeline: Pipeline;
  log: Logger;
  /** Called right after each batch's commit. */
  onApplied?: (pipeline: Pipeline, applied: Applied) => void;
}

const FETCH_WAIT_MS = 5000;
const KEPT_GARBAGE_BYTES = 64 * 1024;

async function applyRecords(
  { db, pipeline, onApplied }: LaneOptions,
  topic: string,
  records: TopicRecord[],
): Promise<void> {
  const candidates: Candidate[] = [];
  const garbage: NewProblem[] = [];
  for (const { value, partition, offset } of records) {
    const origin = { topic, partition, offset };
    const found = candidateOf(value, origin, pipeline.table);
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
export async function runLane(
  options: LaneOptions,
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
        for (const batch of inBatches(records)) {
          const work = (): Promise<boolean> => applyRecords(options, topic, batch).then(() => true);
          if (!(await retryUntilStopped(work, options.log, signal))) return;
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

/** One lane for each broker, so that no fetch waits for another. A lone broker gets several. */
export async function lanesOf(client: KafkaClient, topic: string, partitions: number[]): Promise<number[][]> {
  const lanes = Object.values(await new Fetcher(client, topic).byLeader(partitions));
  if (lanes.length > 1) return lanes;
  return partitions.slice(0, LANES).map((_, lane) => partitions.filter((_, index) => index % LANES === lane));
}
