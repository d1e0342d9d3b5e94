// kafkajs's public clients, to do to Kafka what an operator or another program might. None of it is Landfall's code.
import kafkajs, { type Admin, type Producer, type SASLOptions } from 'kafkajs';
import type { KafkaSettings } from '../../src/kafka/settings.js';

type Access = Pick<KafkaSettings, 'brokers' | 'tls' | 'sasl'>;

export function plainKafka({ brokers, tls, sasl }: Access, retries = 5) {
  return new kafkajs.Kafka({
    brokers,
    ssl: tls,
    sasl: sasl && ({ ...sasl } as SASLOptions),
    connectionTimeout: 5000,
    requestTimeout: 15_000,
    retry: { retries, initialRetryTime: 100 },
    logLevel: kafkajs.logLevel.NOTHING,
  });
}

async function lend<Client extends Admin | Producer, T>(
  client: Client,
  work: (client: Client) => Promise<T>,
) {
  try {
    await client.connect();
    return await work(client);
  } finally {
    await client.disconnect();
  }
}

export const withAdmin = <T>(access: Access, work: (admin: Admin) => Promise<T>, retries = 5) =>
  lend(plainKafka(access, retries).admin({ retry: { retries } }), work);

export const withProducer = <T>(access: Access, work: (producer: Producer) => Promise<T>) =>
  lend(plainKafka(access).producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner }), work);
