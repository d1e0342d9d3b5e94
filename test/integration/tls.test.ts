import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { makeCertificates } from '../support/certificates.js';
import { createDeployment, type TestDeployment } from '../support/deployment.js';
import { listing, many } from '../support/rows.js';
import { startKafka, startMysql, type TestKafka, type TestMysql } from '../support/servers.js';

const { file, pem, removeCertificates } = makeCertificates();
const SECRET = 'hush';

let mysql: TestMysql, kafka: TestKafka, t: TestDeployment, env: Record<string, string>;
const url = (password: string, host = '127.0.0.1') =>
  `mysql://sealed:${password}@${host}:${mysql.port}/${t.name}`;

beforeAll(async () => {
  const login = `username="landfall" password="${SECRET}-kafka" user_landfall="${SECRET}-kafka"`;
  const oneLine = (name: string) => pem(name).replaceAll('\n', ' ');
  [mysql, kafka] = await Promise.all([
    startMysql({ tls: { ca: pem('ca.pem'), cert: pem('server.pem'), key: pem('server.key') } }),
    startKafka({
      properties: {
        // The only listener for clients keeps its name, and changes its protocol.
        'listener.security.protocol.map': 'PLAINTEXT:SASL_SSL,CONTROLLER:PLAINTEXT',
        'inter.broker.listener.name': 'PLAINTEXT',
        'sasl.enabled.mechanisms': 'PLAIN',
        'sasl.mechanism.inter.broker.protocol': 'PLAIN',
        'listener.name.plaintext.plain.sasl.jaas.config': `org.apache.kafka.common.security.plain.PlainLoginModule required ${login};`,
        'ssl.keystore.type': 'PEM',
        'ssl.keystore.key': oneLine('server.key'),
        'ssl.keystore.certificate.chain': oneLine('server.pem'),
        'ssl.truststore.type': 'PEM',
        'ssl.truststore.certificates': oneLine('ca.pem'),
      },
    }),
  ]);
  const account = `CREATE USER sealed IDENTIFIED BY '${SECRET}-mysql' REQUIRE SSL; GRANT ALL ON *.* TO sealed`;
  t = await createDeployment({ mysqlUrl: mysql.url }, { sql: account, env: { LANDFALL_PIPELINES: 'jobs' } });
  env = {
    LANDFALL_MYSQL_URL: url(`${SECRET}-mysql`),
    LANDFALL_MYSQL_TLS_CA: file('ca.pem'),
    LANDFALL_KAFKA_BROKERS: kafka.brokers,
    LANDFALL_KAFKA_TLS_CA: file('ca.pem'),
    LANDFALL_KAFKA_SASL_MECHANISM: 'plain',
    LANDFALL_KAFKA_SASL_USERNAME: 'landfall',
    LANDFALL_KAFKA_SASL_PASSWORD: `${SECRET}-kafka`,
    LANDFALL_LOG_LEVEL: 'debug',
  };
});

afterAll(async () => {
  await t?.[Symbol.asyncDispose]();
  await Promise.all([mysql?.dispose(), kafka?.dispose()]);
  removeCertificates();
});

describe('with TLS to MySQL and SASL_SSL to Kafka', () => {
  const RUN = ['run', '--only', 'reader,processors'];

  it('the stream runs', async () => {
    const service = t.start(RUN, env);
    await service.ready();
    await t.insert('scrape_cache', many(10, listing));
    await t.drained();
    const { stderr, code } = await service.stop();
    expect([code, await t.count('jobs')]).toEqual([0, 10]);
    expect(stderr).not.toContain(SECRET);
  });

  it.each([
    [
      'CA for MySQL',
      () => ({ LANDFALL_MYSQL_TLS_CA: file('stranger.pem') }),
      /certificate.*LANDFALL_MYSQL_TLS_CA/,
    ],
    [
      'host name for MySQL',
      () => ({ LANDFALL_MYSQL_URL: url(`${SECRET}-mysql`, 'localhost') }),
      /certificate.*LANDFALL_MYSQL_TLS/,
    ],
    [
      'password for MySQL',
      () => ({ LANDFALL_MYSQL_URL: url(`${SECRET}-no`) }),
      /denied.*password in LANDFALL_MYSQL_URL/,
    ],
    ['CA for Kafka', () => ({ LANDFALL_KAFKA_TLS_CA: file('stranger.pem') }), /Kafka.*certificate.*TLS/],
    [
      'password for Kafka',
      () => ({ LANDFALL_KAFKA_SASL_PASSWORD: `${SECRET}-no` }),
      /refused the login.*LANDFALL_KAFKA_SASL/,
    ],
  ])(
    'a wrong %s ends run with one message, which holds no secret',
    async (_, mistake, message) => {
      const { stdout, stderr, code } = await t.cli(RUN, { ...env, ...mistake() });
      expect(stderr.trimEnd().split('\n')).toEqual([expect.stringMatching(message)]);
      expect(stdout + stderr).not.toContain(SECRET);
      expect(code).toBe(1);
    },
    30_000,
  );
});
