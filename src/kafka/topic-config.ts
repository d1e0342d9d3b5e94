// The settings that Landfall wants of its topics, and what it costs to go without them.
import { formatCount } from '../common/text.js';

/** Room for the largest row, with its JSON spelt out. */
const MAX_MESSAGE_BYTES = 16 * 2 ** 20;

export const TOPIC_CONFIG = {
  'cleanup.policy': 'delete',
  'retention.ms': '-1',
  'retention.bytes': '-1',
  // Any other value makes the broker compress each batch again.
  'compression.type': 'producer',
  'max.message.bytes': String(MAX_MESSAGE_BYTES),
};
export type SettingName = keyof typeof TOPIC_CONFIG;

/** These are left to the cluster, and only checked. */
export const DURABILITY_SETTINGS = ['min.insync.replicas', 'unclean.leader.election.enable'] as const;
export type TopicConfig = Record<SettingName | (typeof DURABILITY_SETTINGS)[number], string>;

export interface Shortfall {
  kind: 'compaction' | 'retention' | 'message-size';
  /** Says what the topic has, and what that costs. */
  message: string;
  /** The settings that would end it. */
  settings: SettingName[];
}

export function shortfallsOf(topic: string, config: TopicConfig): Shortfall[] {
  const found: Shortfall[] = [];
  if (config['cleanup.policy'].includes('compact')) {
    const message = `The topic ${topic} is compacted. Many rows share a key, so Kafka deletes all but one of them.`;
    found.push({ kind: 'compaction', message, settings: ['cleanup.policy'] });
  }
  const limits = (['retention.ms', 'retention.bytes'] as const).filter((name) => Number(config[name]) >= 0);
  if (limits.length > 0) {
    const values = limits.map((name) => `${name}=${config[name]}`).join(' and ');
    const message = `The topic ${topic} has ${values}. A replay cannot rebuild rows whose events are deleted.`;
    found.push({ kind: 'retention', message, settings: limits });
  }
  const bytes = Number(config['max.message.bytes']);
  if (bytes < MAX_MESSAGE_BYTES) {
    const message = `The topic ${topic} has max.message.bytes=${bytes}, less than the largest row takes. A row over ${formatCount(bytes)} bytes is published without its long values, and can be synced only while it is in staging.`;
    found.push({ kind: 'message-size', message, settings: ['max.message.bytes'] });
  }
  return found;
}
