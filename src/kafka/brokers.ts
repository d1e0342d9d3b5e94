import { messageOf } from '../common/errors.js';
import { sleep } from '../common/lifecycle.js';
import type { KafkaClient } from './client.js';
import { BrokerUnreachable } from './errors.js';

export interface SickBroker {
  /** Null for a bootstrap address that the cluster does not list. */
  id: number | null;
  /** Null for a broker that has been down since before this client's first question. */
  address: string | null;
  message: string;
}

/** Why the address gives no answer in time, if it gives none. */
async function probe(client: KafkaClient, address: string, deadlineMs: number): Promise<string | undefined> {
  const answered = new AbortController();
  const silence = sleep(deadlineMs, answered.signal).then(() => `silent for ${deadlineMs / 1000} s`);
  const answer = client.ping(address).then(
    () => undefined,
    (error: unknown) => (error instanceof BrokerUnreachable ? error.reason : messageOf(error)),
  );
  return Promise.race([answer, silence]).finally(() => answered.abort());
}

/**
 * The brokers that do not answer from here, and those that the cluster itself has lost.
 * A lost one shows only as a replica of `ofTopics`, which by default are all topics.
 * It rejects if none answers. With a silent broker, it takes until the deadline.
 */
export async function sickBrokers(
  client: KafkaClient,
  deadlineMs: number,
  ofTopics?: string[],
): Promise<SickBroker[]> {
  const { brokers, topics } = await client.metadata(ofTopics);
  const replicas = topics.flatMap(({ partitions }) => partitions.flatMap((one) => one.replicas));
  const lost = [...new Set(replicas)]
    .filter((id) => !brokers.some((broker) => broker.id === id))
    .map((id): SickBroker => {
      const address = client.addressOf(id) ?? null;
      const where = address ? ` at ${address}` : '';
      return { id, address, message: `Kafka's broker ${id}${where} holds replicas, and is down.` };
    });
  const addresses = new Set([...client.settings.brokers, ...brokers.map(({ address }) => address)]);
  const probes = [...addresses]
    .filter((address) => !lost.some((broker) => broker.address === address))
    .map(async (address): Promise<SickBroker[]> => {
      const reason = await probe(client, address, deadlineMs);
      if (reason === undefined) return [];
      const id = brokers.find((broker) => broker.address === address)?.id ?? null;
      const who = id === null ? 'broker' : `broker ${id}`;
      return [{ id, address, message: `Kafka's ${who} at ${address} does not answer (${reason}).` }];
    });
  return [...(await Promise.all(probes)).flat(), ...lost];
}
