import { resolve } from 'node:path';
import type { z } from 'zod';
import { UsageError } from '../common/errors.js';
import type { LogLevel } from '../common/log.js';
import { quoted } from '../common/text.js';
import type { MysqlSettings } from '../mysql/connection.js';
import { withDefaults } from '../engine/define.js';
import type { Pipeline } from '../engine/pipeline.js';
import { builtInPipelines } from '../processors/built-in.js';
import { fieldMaps, parseStageSettings, stageVariables, type StageSettings } from './stages.js';
import type { KafkaSettings } from '../kafka/settings.js';
import { alertSettingsOf, alertVariables, type AlertSettings } from './alerts.js';
import { CONFIG_FILE, configShape, type Config } from './config.js';
import { commandOf, GROUPS, ownVariables, variables, type Environment } from './environment.js';
import { commaList } from './fields.js';

export interface Settings {
  mysql: MysqlSettings;
  /** Absent if no brokers are set. */
  kafka?: KafkaSettings;
  /** Those that `LANDFALL_PIPELINES` leaves on. */
  pipelines: Pipeline[];
  /** The reader publishes the tables of the others too. */
  allPipelines: Pipeline[];
  jobsDatabase: string;
  rankingsDatabase: string;
  http: { host: string; port: number; token?: string };
  alerts: AlertSettings;
  /** What stands for `landfall` in the monitor's advice, so that the advice works as typed. */
  command: string;
  stages: StageSettings;
  logLevel: LogLevel;
  config: Config;
}

const NO_BROKERS = 'LANDFALL_KAFKA_BROKERS is required: host:port, comma-separated';

function mistakesIn(error: z.ZodError | undefined, where = ''): string[] {
  return (error?.issues ?? []).map(({ path, message }) => `${where}${path.join('.')} ${message}`);
}

function definedPipelines(
  config: Config,
  own: string,
  jobsDatabase: string,
  rankingsDatabase: string,
  stages: StageSettings | undefined,
): Pipeline[] {
  return [
    ...builtInPipelines({
      jobsDatabase,
      rankingsDatabase,
      jobFields: config.jobs?.fields,
      rankingKeys: config.rankings?.keys,
      ...(stages && fieldMaps(stages)),
    }),
    ...(config.pipelines ?? []).map((definition) => withDefaults(definition, own)),
  ];
}

function pipelineMistakes(pipelines: Pipeline[], chosen: string[]): string[] {
  const names = pipelines.map(({ name }) => name);
  const clashing = pipelines.filter((pipeline, index) =>
    pipelines
      .slice(0, index)
      .some(
        ({ name, database, table }) =>
          name === pipeline.name || (database === pipeline.database && table === pipeline.table),
      ),
  );
  return [
    ...clashing.map(({ name }) => `${CONFIG_FILE}: the pipeline ${name} has another's name or staging table`),
    ...chosen
      .filter((name) => !names.includes(name))
      .map((name) => `LANDFALL_PIPELINES names ${quoted(name)}, but the pipelines are ${names.join(', ')}`),
  ];
}

function registryOf(env: z.infer<typeof variables>): KafkaSettings['registry'] {
  if (!env.LANDFALL_SCHEMA_REGISTRY_URL) return undefined;
  const { urls, login } = env.LANDFALL_SCHEMA_REGISTRY_URL;
  const { LANDFALL_SCHEMA_REGISTRY_USERNAME: username, LANDFALL_SCHEMA_REGISTRY_PASSWORD: password } = env;
  return {
    urls,
    login: username ? `${username}:${password}` : login,
    tls: {
      ca: env.LANDFALL_SCHEMA_REGISTRY_TLS_CA,
      cert: env.LANDFALL_SCHEMA_REGISTRY_TLS_CERT,
      key: env.LANDFALL_SCHEMA_REGISTRY_TLS_KEY,
    },
  };
}

/** Checks everything, and reports all mistakes at once. */
export function parseSettings(
  environment: Environment,
  config: Config = {},
  needs: { kafka?: boolean } = {},
): Settings {
  const given = ownVariables(environment);
  const parsed = variables.safeParse(given);
  const alerts = alertVariables.safeParse(given);
  const checked = configShape.safeParse(config);
  const own = parsed.data?.LANDFALL_MYSQL_URL.database ?? '';
  const jobsDatabase = given.LANDFALL_JOBS_DATABASE ?? own;
  const rankingsDatabase = given.LANDFALL_RANKINGS_DATABASE ?? own;
  const { stages, mistakes: stageMistakes } = parseStageSettings(given, config.stages, CONFIG_FILE);
  const defined = definedPipelines(
    checked.success ? config : {},
    own,
    jobsDatabase,
    rankingsDatabase,
    stages,
  );
  const chosen = commaList
    .parse(given.LANDFALL_PIPELINES?.toLowerCase() ?? '')
    .filter((name) => name !== 'all');

  const mistakes = [
    ...mistakesIn(parsed.error),
    ...mistakesIn(alerts.error),
    ...(needs.kafka && !given.LANDFALL_KAFKA_BROKERS ? [NO_BROKERS] : []),
    ...GROUPS.filter((group) => group.some((name) => given[name]) && !group.every((name) => given[name])).map(
      (group) => `${group.join(' and ')} must be set together`,
    ),
    ...mistakesIn(checked.error, `${CONFIG_FILE}: `),
    ...stageMistakes,
    ...(checked.success ? pipelineMistakes(defined, chosen) : []),
  ];
  if (!parsed.success || !alerts.success || !stages || mistakes.length > 0) {
    throw new UsageError(
      `Correct these settings, in the environment or in .env:\n  ${mistakes.join('\n  ')}`,
    );
  }

  const env = parsed.data;
  const tlsOf = (server: 'MYSQL' | 'KAFKA'): { ca?: string; cert?: string; key?: string } | undefined => {
    const [ca, cert, key] = (['CA', 'CERT', 'KEY'] as const).map(
      (part) => env[`LANDFALL_${server}_TLS_${part}`],
    );
    return (env[`LANDFALL_${server}_TLS`] ?? ca ?? cert) ? { ca, cert, key } : undefined;
  };
  const mysqlTls = tlsOf('MYSQL');
  const allPipelines = defined.map((pipeline) => ({
    ...pipeline,
    reconcileIntervalMs: env.LANDFALL_RECONCILE_INTERVAL ?? pipeline.reconcileIntervalMs,
  }));
  return {
    mysql: {
      ...env.LANDFALL_MYSQL_URL,
      // Not trimmed, since a space may be a part of it.
      password: env.LANDFALL_MYSQL_URL.password || (environment.LANDFALL_MYSQL_PASSWORD ?? ''),
      tls: mysqlTls && { ...mysqlTls, verifyHost: env.LANDFALL_MYSQL_TLS_VERIFY_HOST },
    },
    kafka: env.LANDFALL_KAFKA_BROKERS && {
      brokers: env.LANDFALL_KAFKA_BROKERS,
      prefix: env.LANDFALL_PREFIX,
      partitions: env.LANDFALL_KAFKA_PARTITIONS,
      replicas: env.LANDFALL_KAFKA_REPLICAS,
      compression: env.LANDFALL_KAFKA_COMPRESSION,
      registry: registryOf(env),
      archiveDir: env.LANDFALL_ARCHIVE_DIR && resolve(env.LANDFALL_ARCHIVE_DIR),
      tls: tlsOf('KAFKA'),
      sasl: env.LANDFALL_KAFKA_SASL_MECHANISM && {
        mechanism: env.LANDFALL_KAFKA_SASL_MECHANISM,
        username: env.LANDFALL_KAFKA_SASL_USERNAME!,
        password: env.LANDFALL_KAFKA_SASL_PASSWORD!,
      },
    },
    pipelines: allPipelines.filter(({ name }) => chosen.length === 0 || chosen.includes(name)),
    allPipelines,
    jobsDatabase,
    rankingsDatabase,
    http: { host: env.LANDFALL_HTTP_HOST, port: env.LANDFALL_HTTP_PORT, token: env.LANDFALL_HTTP_TOKEN },
    alerts: alertSettingsOf(alerts.data),
    command: commandOf(environment),
    stages,
    logLevel: env.LANDFALL_LOG_LEVEL,
    config,
  };
}

export function kafkaOf({ kafka }: Settings): KafkaSettings {
  if (!kafka) throw new UsageError(NO_BROKERS);
  return kafka;
}

/** Variables that look like Landfall's but mean nothing to it. They are probably mistyped. */
export function unknownVariables(environment: Environment): string[] {
  return Object.keys(ownVariables(environment)).filter(
    (name) =>
      [variables, alertVariables, stageVariables].every(({ shape }) => !(name in shape)) &&
      !/^LANDFALL_(STACK|TEST)_/.test(name),
  );
}
