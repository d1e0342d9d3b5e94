import { z } from 'zod';
import type { Logger } from '../../common/log.js';
import type { Session } from '../../mysql/session.js';
import { json, parseInput, type Routes } from '../http.js';
import type { PipelineWatch } from '../pipeline-watch.js';
import type { Status } from '../status.js';
import { chartOf, rangeShape } from './chart.js';
import { History, type Range } from './history.js';
import { HistoryKeeper } from './keeper.js';
import { mysqlStore } from './mysql-store.js';

/** The paths that do not write history again. Any other is marked as a replay. */
const LIVE_PATHS = ['stream', 'reconciler', 'retry'];
/** An age is read some time after its sample began, so one event's time differs a little from sample to sample. */
const SAME_EVENT_MS = 5000;

/** The service's charts: records each status, keeps the record in MySQL, and serves it. */
export class PipelineCharts {
  readonly keeper: HistoryKeeper;
  readonly #history = new History();
  readonly #markedAt = new Map<string, number>();

  constructor(
    private readonly watches: PipelineWatch[],
    db: Session,
    log: Logger,
  ) {
    this.keeper = new HistoryKeeper(this.#history, mysqlStore(db), log);
  }

  /** While this instance is `starting`, its own parts are not up yet, and that is no incident. */
  add({ at: time, pipelines, incidents }: Status, starting: boolean): void {
    const at = Date.parse(time);
    const since = this.#history.lastAt ?? at;
    this.#history.add(
      at,
      pipelines.map(({ name, lag, rowsPerSecond, freshness, faults, paused }, index) => {
        const batchSince = freshness.ageSeconds !== null && at - freshness.ageSeconds * 1000 >= since;
        const verdicts = starting ? [] : faults.map(({ verdict }) => verdict);
        return {
          subject: name,
          lag,
          rate: rowsPerSecond,
          // Where the processors run in another process, only their last batch's delay is known.
          delayMs:
            this.watches[index]!.delays.quantile(0.99, since) ?? (batchSince ? freshness.lastMs : null),
          marks: [...new Set([...verdicts, ...(paused ? ['paused'] : [])])],
        };
      }),
    );
    for (const { pipeline, cause, ageSeconds } of incidents)
      this.#mark(pipeline, cause, at - ageSeconds * 1000);
    for (const { name, lastBatchSeconds } of pipelines) {
      const ages = Object.entries(lastBatchSeconds ?? {}).flatMap(([path, age]) =>
        LIVE_PATHS.includes(path) ? [] : [age],
      );
      if (ages.length > 0) this.#mark(name, 'replay', at - Math.min(...ages) * 1000);
    }
  }

  routes(): Routes {
    const names = this.watches.map(({ pipeline }) => pipeline.name);
    const chart = (range: Range) => ({
      ...chartOf(this.#history, range, names, ['reader']),
      error: this.keeper.error,
    });
    return [
      [
        '/api/charts',
        { reply: ({ input }) => json(chart(parseInput(z.object({ range: rangeShape }), input).range)) },
      ],
      [
        '/api/history',
        {
          reply({ input }) {
            const after = Number((input as { after?: string }).after) || 0;
            const { times, lines } = chart('15m');
            const points = times.map((at, index) => ({
              at,
              lag: lines.map(({ lag }) => lag[index]),
              rowsPerSecond: lines.map(({ rate }) => rate[index]),
              freshnessMs: lines.map(({ delayMs }) => delayMs[index]),
            }));
            return json(points.filter(({ at }) => at > after));
          },
        },
      ],
    ];
  }

  #mark(subject: string, mark: string, at: number): void {
    const key = `${subject} ${mark}`;
    if (at - (this.#markedAt.get(key) ?? 0) < SAME_EVENT_MS) return;
    this.#markedAt.set(key, at);
    this.#history.mark(subject, at, mark);
  }
}
