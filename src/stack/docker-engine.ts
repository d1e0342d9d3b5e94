import { createHash } from 'node:crypto';
import { packageFile } from '../common/package-file.js';
import { SERVICES, type Engine, type Service } from './engine.js';
import { chosenMysqlVersion, DEFAULT_MYSQL_VERSION } from './install.js';
import { afterExit, run, type Command } from './programs.js';
import type { StackState } from './state.js';

/** Runs the servers of docker-compose.yml, as a Compose project of this directory's own. */
export function dockerEngine(dir: string, state: StackState): Engine {
  const project = `landfall-${createHash('sha256').update(dir).digest('hex').slice(0, 8)}`;
  const file = packageFile('docker-compose.yml');
  const compose = (...args: string[]): Command => ['docker', 'compose', '-f', file, '-p', project, ...args];
  const env = {
    ...process.env,
    LANDFALL_STACK_MYSQL_VERSION: chosenMysqlVersion() ?? DEFAULT_MYSQL_VERSION,
    LANDFALL_STACK_MYSQL_PASSWORD: state.password,
    LANDFALL_STACK_MYSQL_PORT: `${state.ports.mysql}`,
    LANDFALL_STACK_KAFKA_PORT: `${state.ports.kafka}`,
  };
  let callOff = (): void => undefined;

  async function stop(services: Service[]): Promise<void> {
    await run('Stopping the containers', compose('stop', ...services), { env });
    callOff();
  }

  return {
    stop,

    async discard() {
      await run('Removing the containers', compose('down', '--volumes'), { env });
      callOff();
    },

    async running() {
      const list = compose('ps', '--services', '--status', 'running');
      const names = (await run('Asking Docker for the containers', list, { env })).split('\n');
      return SERVICES.filter((service) => names.includes(service));
    },

    async start(services, { log, signal }) {
      log.info(`starting ${services.join(' and ')} with Docker Compose, as project ${project}`);
      callOff = afterExit(compose('stop', ...services), env);
      try {
        await run('Starting the containers', compose('up', '--detach', '--wait', ...services), {
          env,
          signal,
        });
      } catch (error) {
        if (!signal?.aborted && error instanceof Error) {
          const logs = compose('logs', '--no-color', '--tail', '20', ...services);
          error.message += `\n${await run('Reading the logs', logs, { env }).catch(() => '')}`;
        }
        await stop(services).catch(() => undefined);
        throw error;
      }
      return callOff;
    },
  };
}
