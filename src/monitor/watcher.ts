import { sleep } from '../common/lifecycle.js';
import { addressOf } from '../mysql/connection.js';
import { MysqlError } from '../mysql/errors.js';
import { kafkaOf, type Settings } from '../settings/settings.js';
import { KafkaError } from '../kafka/client.js';
import { BacklogCounter } from './backlog.js';
import { KafkaSampler, type KafkaSample } from './kafka-sampler.js';
import { MysqlSampler, type MysqlSample, type ReaderSample } from './mysql-sampler.js';
import { noticesOf, summaryOf } from './notices.js';
import { PipelineWatch, TREND_MS } from './pipeline-watch.js';
import { Probe } from './probe.js';
import type { ReaderStatus, Status } from './status.js';
import { Trend } from './trends.js';
import { GLANCE_SECONDS, PASSING_SECONDS, PATIENCE_SECONDS } from './verdict.js';

/** A server that takes longer over one request is reported as down. */
const DEADLINE_MS = 4000;

function readerStatus({ locked, ...reader }: ReaderSample): ReaderStatus {
  // The lock shows a dead reader at once, and the heartbeat one that hangs.
  return { up: locked && (reader.heartbeatSeconds ?? Infinity) < PATIENCE_SECONDS, ...reader };
}

/** Whether a longer look could change the verdict. Rows that came and went since `firstAt` were just passing. */
function inDoubt({ at, reader, pipelines }: Status, firstAt: number): boolean {
  const late = (reader?.delaySeconds ?? 0) > PATIENCE_SECONDS;
  const watchedSeconds = (Date.parse(at) - firstAt) / 1000;
  return pipelines.some(
    ({ verdict, lagSeconds, pending, oldestPendingSeconds }) =>
      ['ok', 'falling-behind'].includes(verdict) &&
      (late || lagSeconds! >= PASSING_SECONDS || (pending && oldestPendingSeconds! >= watchedSeconds / 2)),
  );
}

/** Measures a deployment from outside, through MySQL and the brokers alone. */
export class Watcher {
  readonly watches: PipelineWatch[];
  readonly #mysql: Probe<MysqlSample>;
  readonly #kafka: Probe<KafkaSample>;
  readonly #addresses: { mysql: string; kafka: string };
  readonly #readerDelay = new Trend(TREND_MS);

  constructor(settings: Settings) {
    const { mysql, pipelines } = settings;
    const kafka = kafkaOf(settings);
    const counters = new Map(pipelines.map((pipeline) => [pipeline, new BacklogCounter(pipeline)]));
    this.watches = pipelines.map((pipeline) => new PipelineWatch(pipeline, kafka));
    this.#addresses = { mysql: addressOf(mysql), kafka: kafka.brokers.join() };
    this.#mysql = new Probe({
      server: `MySQL at ${this.#addresses.mysql}`,
      open: (within) => new MysqlSampler(mysql, kafka.prefix, counters, within),
      isAnswer: (error) => error instanceof MysqlError && error.errno !== 0,
      deadlineMs: DEADLINE_MS,
    });
    this.#kafka = new Probe({
      server: `Kafka at ${this.#addresses.kafka}`,
      open: (within) => new KafkaSampler(kafka, pipelines, within),
      isAnswer: (error) => error instanceof KafkaError && error.type !== undefined,
      deadlineMs: DEADLINE_MS,
    });
  }

  /** Takes one sample, and judges it in the light of the earlier ones. Calls must not overlap. */
  async look(): Promise<Status> {
    const at = Date.now();
    const [{ value: tables, ...mysqlState }, { value: groups, ...kafkaState }] = await Promise.all([
      this.#mysql.read(),
      this.#kafka.read(),
    ]);
    const mysql = { address: this.#addresses.mysql, ...mysqlState };
    const kafka = { address: this.#addresses.kafka, ...kafkaState };
    const reader = tables ? readerStatus(tables.reader) : null;
    // The delay as of the last heartbeat does not depend on when between two of them it is sampled.
    const delay = reader?.up ? reader.delaySeconds! - reader.heartbeatSeconds! : undefined;
    const shared = { at, mysql, kafka, reader, readerSlope: this.#readerDelay.add(at, delay) };
    const pipelines = this.watches.map((watch) =>
      watch.update(shared, groups?.get(watch.pipeline.name), tables?.pipelines.get(watch.pipeline.name)),
    );
    const { stages = [], incidents = [], problems = [] } = tables ?? {};
    return {
      at: new Date(at).toISOString(),
      healthy: pipelines.every(({ verdict }) => verdict === 'ok'),
      summary: summaryOf({ mysql, kafka, pipelines }),
      mysql,
      kafka,
      reader,
      pipelines,
      stages,
      notices: noticesOf({ pipelines, stages, incidents }),
      incidents,
      problems,
    };
  }

  /** A verdict without history: one sample where that settles it, and else a few seconds of them. */
  async glance(signal: AbortSignal): Promise<Status> {
    let status = await this.look();
    const firstAt = Date.now();
    const until = firstAt + (GLANCE_SECONDS + 1) * 1000;
    while (inDoubt(status, firstAt) && Date.parse(status.at) < until && !signal.aborted) {
      await sleep(1000, signal);
      status = await this.look();
    }
    return status;
  }

  async close(): Promise<void> {
    await Promise.all([this.#mysql.close(), this.#kafka.close()]);
  }
}
