import { inject } from 'vitest';
import { createStagesDeployment } from './apify-deployment.js';
import type { DeploymentOptions } from './deployment.js';

/** On the suite's shared servers, by default without Kafka. Use it with `await using`. */
export function deployStages(options: DeploymentOptions & { kafka?: boolean } = {}) {
  const kafkaBrokers = options.kafka ? inject('kafkaBrokers') : undefined;
  return createStagesDeployment(
    { mysqlUrl: inject('mysqlUrl'), kafkaBrokers },
    { reuseProcesses: true, ...options },
  );
}
