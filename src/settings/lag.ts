import type { KafkaSettings } from '../kafka/settings.js';
import type { Environment } from './environment.js';
import { kafkaOf, parseSettings, type Settings } from './settings.js';

export type LagSettings = Pick<Settings, 'http' | 'alerts' | 'logLevel'> & { kafka: KafkaSettings };

const USED = /^LANDFALL_(KAFKA_|HTTP_|ALERT_|HEARTBEAT_URL$|PREFIX$|LOG_LEVEL$)/;

/** The settings of `landfall lag`. Mistakes in the others, or their absence, do not concern it. */
export function parseLagSettings(environment: Environment): LagSettings {
  const used = Object.fromEntries(Object.entries(environment).filter(([name]) => USED.test(name)));
  // The parser requires a database. Nothing connects to this one, and the result's type leaves it out.
  const settings = parseSettings(
    { ...used, LANDFALL_MYSQL_URL: 'mysql://none@none/none' },
    {},
    { kafka: true },
  );
  return { ...settings, kafka: kafkaOf(settings) };
}
