import type { WatchedTable } from '../cdc/watched.js';
import { TOPIC_CONFIG, TopicAdmin } from '../kafka/admin.js';
import { withKafka } from '../kafka/client.js';
import type { KafkaSettings } from '../kafka/settings.js';
import { advice, error, type Finding } from './finding.js';

async function checkTopic(admin: TopicAdmin, topic: string, { brokers }: KafkaSettings): Promise<Finding[]> {
  const config = await admin.config(topic);
  const set = (...names: (keyof typeof TOPIC_CONFIG)[]): string =>
    `kafka-configs.sh --bootstrap-server ${brokers[0]} --alter --topic ${topic} --add-config ` +
    names.map((name) => `${name}=${TOPIC_CONFIG[name]}`).join();
  const findings: Finding[] = [];
  if (config['cleanup.policy'].includes('compact')) {
    const message = `The topic ${topic} is compacted. Many rows share a key, so Kafka deletes all but one of them.`;
    findings.push(
      error('topic-compaction', message, `${set('cleanup.policy')}, and then \`landfall snapshot\`.`),
    );
  }
  const limits = (['retention.ms', 'retention.bytes'] as const).filter((name) => Number(config[name]) >= 0);
  if (limits.length > 0) {
    const values = limits.map((name) => `${name}=${config[name]}`).join(' and ');
    const message = `The topic ${topic} has ${values}. A replay cannot rebuild rows whose events are deleted.`;
    findings.push(advice('topic-retention', message, set(...limits)));
  }
  if (Number(config['max.message.bytes']) < Number(TOPIC_CONFIG['max.message.bytes'])) {
    const message = `The topic ${topic} has max.message.bytes=${config['max.message.bytes']}, less than the largest row takes.`;
    findings.push(advice('topic-message-size', message, set('max.message.bytes')));
  }
  return findings;
}

export async function checkTopics(
  kafka: KafkaSettings | undefined,
  tables: WatchedTable[],
): Promise<Finding[]> {
  if (!kafka) {
    const message = 'No brokers are set, so topics were not checked. Without Kafka, only sweeps sync rows.';
    return [advice('kafka', message, 'Set LANDFALL_KAFKA_BROKERS.')];
  }
  return withKafka(kafka, async (client) => {
    const admin = new TopicAdmin(client);
    const existing = await admin.list();
    const findings: Finding[] = [];
    const missing: string[] = [];
    for (const topic of new Set(tables.map((table) => table.topic))) {
      if (existing.includes(topic)) findings.push(...(await checkTopic(admin, topic, kafka)));
      else missing.push(topic);
    }
    if (missing.length === 0) return findings;
    const fix =
      'Run `landfall migrate`, or check LANDFALL_PREFIX. `landfall run` creates them too, if it may.';
    return [advice('missing-topic', `Kafka lacks ${missing.join(', ')}.`, fix), ...findings];
  });
}
