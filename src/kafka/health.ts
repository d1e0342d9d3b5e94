import { counted } from '../common/text.js';
import { TopicAdmin } from './admin.js';
import type { KafkaClient, PartitionLayout } from './client.js';

export interface TopicTrouble {
  topic: string;
  /** Gives the cause and the fix. */
  message: string;
}

const listed = (partitions: PartitionLayout[]): string =>
  `${partitions.length === 1 ? 'partition' : 'partitions'} ${partitions.map(({ partition }) => partition).join(', ')}`;

function missingBrokers(partitions: PartitionLayout[]): string {
  const missing = partitions.flatMap(({ leader, replicas, inSync }) =>
    replicas.filter((id) => leader < 0 || !inSync.includes(id)),
  );
  return [...new Set(missing)].sort((a, b) => a - b).join(', ');
}

/** Why some of the topic's partitions can take no writes at the moment, if that is so. */
export function whyUnwritable(
  topic: string,
  layout: PartitionLayout[],
  minInSync: number,
): string | undefined {
  const leaderless = layout.filter(({ leader }) => leader < 0);
  if (leaderless.length > 0)
    return `The topic ${topic} has no leader for ${listed(leaderless)}. Bring back broker ${missingBrokers(leaderless)}.`;
  const short = layout.filter(({ replicas, inSync }) => inSync.length < Math.min(minInSync, replicas.length));
  if (short.length === 0) return undefined;
  return `The topic ${topic} has fewer than ${counted(minInSync, 'replica')} in sync for ${listed(short)}, so it refuses writes. Bring back broker ${missingBrokers(short)}, or lower its min.insync.replicas.`;
}

/** The topics that exist, and that the cluster's own records show to be unwritable. It asks no leader. */
export async function topicTroubles(client: KafkaClient, topics: string[]): Promise<TopicTrouble[]> {
  const troubles: TopicTrouble[] = [];
  for (const { topic, partitions, error } of (await client.metadata(topics)).topics) {
    if (error && error.type !== 'UNKNOWN_TOPIC_OR_PARTITION')
      troubles.push({ topic, message: error.message });
    if (partitions.every(({ leader, replicas, inSync }) => leader >= 0 && inSync.length === replicas.length))
      continue;
    const config = await new TopicAdmin(client).config(topic);
    const message = whyUnwritable(topic, partitions, Number(config['min.insync.replicas']));
    if (message) troubles.push({ topic, message });
  }
  return troubles;
}
