import { createRequire } from 'node:module';
import kafkajs, { type Cluster } from 'kafkajs';
import { REQUEST_TIMEOUT_MS, type KafkaClient } from './client.js';
import { maxBatchBytes, writeBatch, type OutgoingRecord } from './record-batch.js';

export interface Outgoing {
  key: string | null;
  value: Buffer;
  readAt?: number;
}

interface Protocol {
  request: { encode(): Promise<{ buf: Buffer; buffer: Buffer }> };
}

/** What we use of a kafkajs broker's insides. */
interface Leader {
  lookupRequest(apiKey: number, versions: unknown): (options: object) => Protocol;
  connectionPool: { send(protocol: Protocol): Promise<unknown> };
}

const { requests } = createRequire(import.meta.url)('kafkajs/src/protocol/requests') as {
  requests: { Produce: unknown };
};
const PRODUCE = 0;
const ALL_REPLICAS = -1;

type Batches = Map<number, OutgoingRecord[]>;

/** The body of a Produce request, which is the same in versions 3 to 8. */
function encodeRequest(topics: Map<string, Batches>): Buffer {
  let size = 12;
  for (const [topic, batches] of topics) {
    size += 6 + topic.length;
    for (const records of batches.values()) size += 8 + maxBatchBytes(records);
  }
  const body = Buffer.allocUnsafe(size);
  let at = body.writeInt16BE(-1); // no transaction
  at = body.writeInt32BE(REQUEST_TIMEOUT_MS, body.writeInt16BE(ALL_REPLICAS, at));
  at = body.writeInt32BE(topics.size, at);
  for (const [topic, batches] of topics) {
    at = body.writeInt16BE(topic.length, at);
    at = body.writeInt32BE(batches.size, at + body.write(topic, at));
    for (const [partition, records] of batches) {
      const lengthAt = body.writeInt32BE(partition, at);
      at = writeBatch(body, lengthAt + 4, records, Date.now());
      body.writeInt32BE(at - lengthAt - 4, lengthAt);
    }
  }
  return body.subarray(0, at);
}

/** Sends records to their partitions' leaders, and resolves once all replicas have them. It never retries. */
export class Sender {
  readonly #cluster: Cluster;
  /** Kafka's own murmur2. */
  readonly #partitionOf = kafkajs.Partitioners.DefaultPartitioner();

  constructor(private readonly client: KafkaClient) {
    this.#cluster = client.cluster();
  }

  connect(): Promise<void> {
    return this.client.call(() => this.#cluster.connect());
  }

  #byPartition(topic: string, records: Outgoing[]): Batches {
    const partitionMetadata = this.#cluster.findTopicPartitionMetadata(topic);
    const batches: Batches = new Map();
    // Neighbours mostly share their key.
    let last: { text: string | null; key: Buffer | null; batch: OutgoingRecord[] } | undefined;
    for (const { key: text, value, readAt } of records) {
      if (last?.text !== text) {
        const key = text === null ? null : Buffer.from(text);
        const partition = this.#partitionOf({ topic, partitionMetadata, message: { key, value } });
        if (!batches.has(partition)) batches.set(partition, []);
        last = { text, key, batch: batches.get(partition)! };
      }
      last.batch.push({ key: last.key, value, readAt });
    }
    return batches;
  }

  send(byTopic: Map<string, Outgoing[]>): Promise<void> {
    const cluster = this.#cluster;
    return this.client.call(async () => {
      await cluster.addMultipleTargetTopics([...byTopic.keys()]);
      await cluster.refreshMetadataIfNecessary();
      const byLeader = new Map<string, Map<string, Batches>>();
      for (const [topic, records] of byTopic) {
        const batches = this.#byPartition(topic, records);
        const leaders = Object.entries(cluster.findLeaderForPartitions(topic, [...batches.keys()]));
        if (leaders.flatMap(([, led]) => led).length < batches.size)
          throw new Error(`a partition of ${topic} has no leader`);
        for (const [nodeId, led] of leaders) {
          if (!byLeader.has(nodeId)) byLeader.set(nodeId, new Map());
          byLeader
            .get(nodeId)!
            .set(topic, new Map(led.map((partition) => [partition, batches.get(partition)!])));
        }
      }
      const sends = [...byLeader].map(async ([nodeId, topics]) => {
        const leader = (await cluster.findBroker({ nodeId })) as unknown as Leader;
        const protocol = leader.lookupRequest(
          PRODUCE,
          requests.Produce,
        )({ acks: ALL_REPLICAS, topicData: [] });
        const body = encodeRequest(topics);
        protocol.request.encode = () => Promise.resolve({ buf: body, buffer: body });
        await leader.connectionPool.send(protocol);
      });
      await Promise.all(sends);
    });
  }
}
