import { requestSnapshot } from '../../cdc/snapshot/requests.js';
import { counted } from '../../common/text.js';
import { addProblems, md5 } from '../../problems/store.js';
import type { TopicAdmin } from '../../kafka/admin.js';
import { groupOf, topicOf } from '../../kafka/settings.js';
import type { LaneOptions } from './lane.js';

/** Where each partition resumes. History that is gone is reported, and made up from staging. */
export async function resumeAt(
  { db, kafka, pipeline, log }: LaneOptions,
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
        ? `${topic}, partition ${partition}, had ${counted(low - offset, 'unprocessed event')} removed.`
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
