import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { METRICS } from './series.js';
import type { Status } from './status.js';

const FRESHNESS = 'landfall_freshness_seconds';
const FRESHNESS_BUCKETS_MS = [
  1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 75, 100, 150, 250, 500, 1000, 2500, 5000, 15_000, 60_000, 300_000,
  3_600_000,
];

export const METRIC_NAMES = [FRESHNESS, ...METRICS.map(([name]) => name)];
export const METRICS_TYPE = Registry.PROMETHEUS_CONTENT_TYPE;

export class Metrics {
  readonly #freshness = new Histogram({
    name: FRESHNESS,
    help: "From a row's commit in staging to its commit in the clean tables, for rows that this process synced.",
    labelNames: ['pipeline'],
    buckets: FRESHNESS_BUCKETS_MS.map((ms) => ms / 1000),
    registers: [],
  });

  constructor(pipelines: string[]) {
    for (const pipeline of pipelines) this.#freshness.zero({ pipeline });
  }

  observe(pipeline: string, delaysMs: number[]): void {
    const histogram = this.#freshness.labels({ pipeline });
    for (const delay of delaysMs) histogram.observe(delay / 1000);
  }

  /** Each scrape gets a registry of its own, so that nothing measured before an outage is shown during it. */
  render(status: Status, addMore?: (registry: Registry) => void): Promise<string> {
    const registry = new Registry();
    registry.registerMetric(this.#freshness);
    for (const [name, help, read] of METRICS) {
      const series = read(status).filter(([, value]) => value !== null && value !== undefined);
      if (series.length === 0) continue;
      const options = { name, help, labelNames: Object.keys(series[0]![0]), registers: [registry] };
      const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
      for (const [labels, value] of series) metric.inc(labels, Number(value));
    }
    addMore?.(registry);
    return registry.metrics();
  }
}
