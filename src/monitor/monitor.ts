import { runAlerter } from '../alerts/alerter.js';
import { sleep, together, type Part } from '../common/lifecycle.js';
import type { Applied } from '../engine/batch.js';
import type { Pipeline } from '../engine/pipeline.js';
import type { Deployment } from '../settings/deployment.js';
import { dashboardRoutes } from './dashboard.js';
import { findingsOf } from './findings.js';
import { delaysOf } from './freshness.js';
import { History } from './history.js';
import { checkExposure, listen, type Reply, type Route } from './http.js';
import { Metrics, METRICS_TYPE } from './metrics.js';
import type { PartErrors } from './part-errors.js';
import { obstaclesOf } from './readiness.js';
import type { Status } from './status.js';
import { Watcher } from './watcher.js';

export interface Monitor {
  run: Part;
  /** Called right after this process has committed a batch from the stream. */
  applied(pipeline: Pipeline, applied: Applied): void;
}

export interface MonitorOptions {
  /** Whether the reader and the processors, of those that run in this process, have started. */
  isReady: () => boolean;
  /** Of the parts that run in this process. */
  errors: PartErrors;
  /** Called with the dashboard's address. */
  onListening?: (url: string) => void;
}

/** With nobody asking, samples are this far apart: further while no row moves or waits. */
const UNASKED_MS = { active: 10_000, quiet: 25_000 };
/** However many ask, they are no closer than this. */
const BUSY_MS = 1000;

const json = (value: unknown): Reply => ({ type: 'application/json', body: JSON.stringify(value) });

/** Serves the dashboard, the status, the metrics and the probes. */
export function createMonitor(
  { settings, log }: Deployment,
  { isReady, errors, onListening }: MonitorOptions,
): Monitor {
  checkExposure(settings.http);
  const watcher = new Watcher(settings, errors);
  const metrics = new Metrics(settings.pipelines.map(({ name }) => name));
  const history = new History();

  let latest: Promise<Status> | undefined;
  let sampledAt = 0;
  let active = true;
  const current = (maxAgeMs = BUSY_MS): Promise<Status> => {
    if (latest && Date.now() - sampledAt < maxAgeMs) return latest;
    // Whoever asks during a sample shares it.
    sampledAt = Infinity;
    return (latest = watcher
      .look()
      .then((status) => {
        history.add(status, watcher.watches);
        active = status.pipelines.some(({ lag, pending, rowsPerSecond }) => lag || pending || rowsPerSecond);
        return status;
      })
      .finally(() => (sampledAt = Date.now())));
  };

  const readiness = async (): Promise<Reply> => {
    const said = obstaclesOf(await current(), errors.instance, isReady()).join('; ');
    return said ? { status: 503, body: `${said}\n` } : { body: 'ready\n' };
  };

  const routes = new Map<string, Route>([
    ...dashboardRoutes(),
    // Restarting Landfall mends no outage, so liveness does not depend on the servers.
    ['/healthz', { open: true, reply: () => ({ body: 'alive\n' }) }],
    ['/readyz', { open: true, reply: readiness }],
    [
      '/metrics',
      { reply: async () => ({ type: METRICS_TYPE, body: await metrics.render(await current()) }) },
    ],
    ['/api/status', { reply: async () => json(await current()) }],
    ['/api/history', { reply: (query) => json(history.after(Number(query.get('after')) || 0)) }],
  ]);

  return {
    async run(signal) {
      const { server, url } = await listen(settings.http, routes, log);
      log.info({ url }, 'serving the dashboard');
      onListening?.(url);
      const sampling: Part = async (alive) => {
        while (!alive.aborted) {
          // A stop does not wait for a server that is frozen.
          current(UNASKED_MS[active ? 'active' : 'quiet']).catch((err: unknown) =>
            log.error({ err }, 'sampling failed'),
          );
          await sleep(BUSY_MS, alive);
        }
      };
      const { alerts, mysql, kafka } = settings;
      const look = async () => findingsOf(await current());
      const alerting: Part = (alive) =>
        runAlerter({ settings: alerts, log: log.child({ part: 'alerts' }), mysql, kafka, look }, alive);
      try {
        await together([sampling, alerting], signal);
      } finally {
        server.close().closeAllConnections();
        await watcher.close();
      }
    },

    applied({ name }, applied) {
      active = true;
      const now = Date.now();
      const delays = delaysOf(applied, now);
      metrics.observe(name, delays);
      watcher.watches.find(({ pipeline }) => pipeline.name === name)?.delays.add(now, delays);
    },
  };
}
