import { onAbort } from '../common/lifecycle.js';
import { KafkaClient } from '../kafka/client.js';
import type { TopicRecord } from '../kafka/fetcher.js';
import type { KafkaSettings } from '../kafka/settings.js';
import type { Lane } from './lanes.js';

/** A lane of records. It has connections of its own, so that its fetches wait for no other lane's. */
export function topicLane(
  kafka: KafkaSettings,
  read: (client: KafkaClient) => AsyncIterable<TopicRecord[]>,
): Lane<TopicRecord> {
  return async function* (signal) {
    const client = new KafkaClient(kafka);
    const forget = onAbort(signal, () => client.close());
    try {
      yield* read(client);
    } finally {
      forget();
      client.close();
    }
  };
}
