import { h, prose, table } from './dom.js';
import { ago, count, duration, millis, swatchOf, toneOf, total } from './format.js';

/** Each step of a row's way: its title, its main figure and unit, and a line of detail. */
function stepsOf(pipeline, { reader }) {
  const { pending, oldestPendingSeconds, lastWriteSeconds, lag, lagSeconds, members, rows, freshness } =
    pipeline;
  const written =
    lastWriteSeconds === null ? rows && 'no write seen yet' : `last write ${ago(lastWriteSeconds)}`;
  const heartbeat =
    reader?.heartbeatSeconds === null ? 'has never run' : `heartbeat ${ago(reader?.heartbeatSeconds)}`;
  const median = freshness.p50Ms === null ? null : `in ${millis(freshness.p50Ms)}, median`;
  return {
    staging: [
      'Staging',
      count(pending) + (pipeline.pendingCapped ? '+' : ''),
      'pending',
      oldestPendingSeconds >= 2 ? `oldest ${duration(oldestPendingSeconds)}` : written,
    ],
    reader: [
      'Binlog reader',
      // Heartbeats are a second apart, so a smaller delay cannot be told from none.
      ...(!reader
        ? ['–', '']
        : !reader.up
          ? ['down', '']
          : reader.delaySeconds < 3
            ? ['live', '']
            : [duration(reader.delaySeconds), 'behind']),
      reader && heartbeat,
    ],
    kafka: [
      'Kafka',
      count(lag),
      'waiting',
      lag ? `oldest ${duration(lagSeconds)}` : lag === 0 && 'all consumed',
    ],
    processors: [
      'Processors',
      count(pipeline.rowsPerSecond),
      'rows/s',
      members !== null && `${members || 'none'} running`,
    ],
    clean: [
      'Clean tables',
      count(rows && (total(Object.values(rows).map(({ synced }) => synced)) ?? 0)),
      'synced',
      median ??
        (freshness.lastMs === null
          ? rows && 'no delay measured'
          : `last batch in ${millis(freshness.lastMs)}`),
    ],
  };
}

function flow(pipeline, status) {
  const moving = pipeline.rowsPerSecond > 0 && pipeline.verdict === 'ok';
  const steps = Object.entries(stepsOf(pipeline, status)).map(([hop, [title, figure, unit, detail]]) =>
    h(
      `li.step.${hop}${hop === pipeline.hop ? '.at-fault' : ''}`,
      h('span.label', title),
      h('span.figure', h('b', figure), ' ', unit),
      h('span.detail', detail || 'not known'),
    ),
  );
  return h(`ol.flow${moving ? '.moving' : ''}`, steps);
}

function more({ topic, group, partitions, rows, parked, sweep, sweepIntervalSeconds }) {
  const swept = sweep
    ? `swept ${ago(sweep.ageSeconds)}${sweep.synced ? `, ${count(sweep.synced)} rescued` : ''}`
    : rows && 'no sweep yet';
  const offsets = partitions.map(({ partition, committed, high, lag, lagSeconds }) => [
    String(partition),
    count(committed),
    count(high),
    count(lag),
    lag ? duration(lagSeconds) : '–',
  ]);
  const paths = Object.entries({ stream: null, reconciler: null, ...rows }).map(([path, counts]) => [
    path,
    ...['synced', 'parked', 'warnings'].map((name) => count(rows && (counts?.[name] ?? 0))),
  ]);
  const pips = partitions.slice(0, 24).map(({ lagSeconds }) => h(lagSeconds >= 2 ? 'i.pip.late' : 'i.pip'));
  return h(
    'details',
    h(
      'summary',
      h(
        'span',
        partitions.length > 0
          ? `${partitions.length} partition${partitions.length > 1 ? 's' : ''}`
          : 'Partitions',
        h('span.pips', pips),
      ),
      h('span', swept),
      h('span.parked', parked > 0 && `${count(parked)} parked`),
    ),
    h(
      '.tables',
      h(
        '',
        table(['Partition', 'Committed', 'End', 'Lag', 'Oldest'], offsets),
        h('p', 'Topic ', h('code', topic), ', group ', h('code', group)),
      ),
      h(
        '',
        table(['Path', 'Synced', 'Parked', 'Warnings'], paths),
        h(
          'p',
          `A sweep every ${duration(sweepIntervalSeconds)}`,
          sweep && `; the last took ${millis(sweep.durationMs || 1)}`,
        ),
      ),
    ),
  );
}

export function pipelineCard(pipeline, index, status) {
  const { name, table: staging, cleanTables, verdict, reason, catchUpSeconds } = pipeline;
  const label = verdict === 'ok' && catchUpSeconds !== null ? 'catching up' : verdict.replace('-', ' ');
  return h(
    `article.card.pipeline.${toneOf(verdict)}`,
    h(
      'header',
      h('h3', h(swatchOf(index)), name),
      h('span.route', `${staging.slice(staging.indexOf('.') + 1)} → ${cleanTables.join(', ')}`),
      // A fault's reason is at the top of the page.
      h('span.reason', verdict === 'ok' && prose(reason)),
      h('span.pill', label),
    ),
    flow(pipeline, status),
    more(pipeline),
  );
}
