import { existsSync, readFileSync } from 'node:fs';
import { parseEnv } from 'node:util';
import { z } from 'zod';
import { COMPRESSIONS } from '../kafka/compression.js';
import { commaList, duration, fileText, flag, mysqlUrl, oneOf, registryUrls, wholeNumber } from './fields.js';

export type Environment = Record<string, string | undefined>;

/** The process's variables, over those of `.env` in the working directory. */
export function readEnvironment(): Environment {
  const file = existsSync('.env') ? parseEnv(new TextDecoder().decode(readFileSync('.env'))) : {};
  return { ...file, ...process.env };
}

/** Landfall's variables, trimmed. An empty one counts as not set. */
export function ownVariables(environment: Environment): Record<string, string> {
  return Object.fromEntries(
    Object.entries(environment).flatMap(([name, value]) =>
      name.startsWith('LANDFALL_') && value?.trim() ? [[name, value.trim()]] : [],
    ),
  );
}

const brokers = commaList.refine(
  (list) => list.length > 0 && list.every((broker) => /^[\w.-]+:\d{1,5}$/.test(broker)),
  'must be host:port, comma-separated',
);

export const variables = z.object({
  LANDFALL_MYSQL_URL: mysqlUrl,
  LANDFALL_MYSQL_TLS: flag.optional(),
  LANDFALL_MYSQL_TLS_CA: fileText.optional(),
  LANDFALL_MYSQL_TLS_CERT: fileText.optional(),
  LANDFALL_MYSQL_TLS_KEY: fileText.optional(),
  LANDFALL_MYSQL_TLS_VERIFY_HOST: flag.default(true),
  LANDFALL_KAFKA_BROKERS: brokers.optional(),
  LANDFALL_KAFKA_TLS: flag.optional(),
  LANDFALL_KAFKA_TLS_CA: fileText.optional(),
  LANDFALL_KAFKA_TLS_CERT: fileText.optional(),
  LANDFALL_KAFKA_TLS_KEY: fileText.optional(),
  LANDFALL_KAFKA_SASL_MECHANISM: oneOf(['plain', 'scram-sha-256', 'scram-sha-512']).optional(),
  LANDFALL_KAFKA_SASL_USERNAME: z.string().optional(),
  LANDFALL_KAFKA_SASL_PASSWORD: z.string().optional(),
  LANDFALL_KAFKA_PARTITIONS: wholeNumber(1, 1000).default(6),
  LANDFALL_KAFKA_REPLICAS: wholeNumber(1, 100).optional(),
  LANDFALL_KAFKA_COMPRESSION: oneOf(COMPRESSIONS).default('none'),
  LANDFALL_SCHEMA_REGISTRY_URL: registryUrls.optional(),
  LANDFALL_SCHEMA_REGISTRY_USERNAME: z.string().optional(),
  LANDFALL_SCHEMA_REGISTRY_PASSWORD: z.string().optional(),
  LANDFALL_SCHEMA_REGISTRY_TLS_CA: fileText.optional(),
  LANDFALL_SCHEMA_REGISTRY_TLS_CERT: fileText.optional(),
  LANDFALL_SCHEMA_REGISTRY_TLS_KEY: fileText.optional(),
  LANDFALL_JOBS_DATABASE: z.string().max(64).optional(),
  LANDFALL_RANKINGS_DATABASE: z.string().max(64).optional(),
  LANDFALL_PIPELINES: commaList.optional(),
  LANDFALL_PREFIX: z
    .string()
    .regex(/^[\w.-]{1,100}$/, 'must be up to 100 letters, digits, dots, dashes or underscores')
    .default('landfall'),
  LANDFALL_HTTP_PORT: wholeNumber(0, 65535).default(9464),
  LANDFALL_HTTP_HOST: z.string().default('127.0.0.1'),
  LANDFALL_HTTP_TOKEN: z.string().optional(),
  LANDFALL_RECONCILE_INTERVAL: duration.refine((ms) => ms < 2 ** 31, 'must be under 24 days').optional(),
  LANDFALL_LOG_LEVEL: oneOf(['debug', 'info', 'warn', 'error', 'silent']).default('info'),
  LANDFALL_CONFIG: z.string().optional(),
});

/** Variables that make sense only as a whole. */
export const GROUPS = [
  ['LANDFALL_MYSQL_TLS_CERT', 'LANDFALL_MYSQL_TLS_KEY'],
  ['LANDFALL_KAFKA_TLS_CERT', 'LANDFALL_KAFKA_TLS_KEY'],
  ['LANDFALL_SCHEMA_REGISTRY_USERNAME', 'LANDFALL_SCHEMA_REGISTRY_PASSWORD'],
  ['LANDFALL_SCHEMA_REGISTRY_TLS_CERT', 'LANDFALL_SCHEMA_REGISTRY_TLS_KEY'],
  ['LANDFALL_KAFKA_SASL_MECHANISM', 'LANDFALL_KAFKA_SASL_USERNAME', 'LANDFALL_KAFKA_SASL_PASSWORD'],
];
