import { createHash } from 'node:crypto';
import { cp, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createLogger } from '../../src/common/log.js';
import { cached } from '../../src/stack/cache.js';
import { findKafka, findMysql, requireSources, type Source } from '../../src/stack/install.js';
import { kafkaCommand, prepareKafka, QUICK_JVM } from '../../src/stack/kafka.js';
import { initialiseMysql, mysqlServer } from '../../src/stack/mysql.js';
import { freePort } from '../../src/stack/ports.js';
import { afterExit, run } from '../../src/stack/programs.js';
import { isRunning, signalServer, startServer, stopServer } from '../../src/stack/server-process.js';
import type { ProcessId, ServerSpec } from '../../src/stack/server-process.js';
import { ADMIN_PASSWORD, KAFKA_VERSION, type Controls, type Runner } from './server-controls.js';

export function install<T>(source: Source<T>): Promise<T> {
  requireSources(source);
  return source.install({ log: createLogger('info') });
}

export async function launch(prepare: (dir: string) => Promise<ServerSpec>): Promise<Controls> {
  const dir = await mkdtemp(join(tmpdir(), 'landfall-test-'));
  // The pause lets the server be killed first.
  const callOff = afterExit(['/bin/sh', '-c', 'sleep 1; rm -rf "$0"', dir]);
  let id: ProcessId | undefined;
  const dispose = async () => {
    await stopServer(id, 'SIGKILL');
    await rm(dir, { recursive: true, force: true });
    callOff();
  };
  try {
    const spec = await prepare(dir);
    const start = async () => {
      if (!(await isRunning(id))) id = (await startServer(spec)).id;
    };
    await start();
    return {
      start,
      stop: () => stopServer(id),
      kill: () => stopServer(id, 'SIGKILL'),
      pause: () => signalServer(id, 'SIGSTOP'),
      resume: () => signalServer(id, 'SIGCONT'),
      dispose,
    };
  } catch (error) {
    await dispose();
    throw error;
  }
}

export const processRunner: Runner = {
  peerHost: () => '127.0.0.1',

  async mysql(port, options, version, tls) {
    const mysql = await install(await findMysql(version));
    // Copying an initialised directory takes a fraction of the time that initialising one does.
    const login = createHash('sha256').update(ADMIN_PASSWORD).digest('hex').slice(0, 8);
    // This one can only be chosen when the directory is made.
    const lasting = options.filter((option) => option.startsWith('--lower-case-table-names'));
    const template = await cached(
      `test-data-mysql-${mysql.version}-${login}${lasting.join('')}`,
      async (dir) => {
        await initialiseMysql(mysql, { dir, password: ADMIN_PASSWORD, options: lasting });
        // Without this file each copy makes a server_uuid of its own.
        await rm(join(dir, 'data/auto.cnf'));
      },
    );
    return launch(async (dir) => {
      await cp(join(template, 'data'), join(dir, 'data'), { recursive: true });
      const files = Object.entries(tls ?? {});
      for (const [name, text] of files) await writeFile(join(dir, name), text);
      const tlsOptions = files.map(([name]) => `--ssl-${name}=${join(dir, name)}`);
      return mysqlServer(mysql, { dir, port, options: [...tlsOptions, ...options] });
    });
  },

  async kafka(port, properties) {
    const kafka = await install(await findKafka(KAFKA_VERSION));
    const controllerPort = await freePort();
    return launch((dir) => prepareKafka(kafka, { dir, port, controllerPort, properties, jvm: QUICK_JVM }));
  },

  async kafkaTool(mainClass, args) {
    return run(
      mainClass,
      kafkaCommand(await install(await findKafka(KAFKA_VERSION)), QUICK_JVM, mainClass, args),
    );
  },
};
