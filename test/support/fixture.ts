import { inject } from 'vitest';
import { createDeployment, type DeploymentOptions } from './deployment.js';

/** A deployment on the suite's shared servers. Use it with `await using`. */
export function deploy(options: DeploymentOptions & { kafka?: boolean } = {}) {
  const kafkaBrokers = options.kafka === false ? undefined : inject('kafkaBrokers');
  return createDeployment(
    { mysqlUrl: inject('mysqlUrl'), kafkaBrokers },
    { reuseProcesses: true, ...options },
  );
}
