// One chart, drawn by uPlot.
/** @import { Chart } from './types.js' */
import { h, show } from './dom.js';
import { clock, COLOURS, count, day, millis, moment, rate, short, total } from './format.js';
import uPlot from './uplot.js';

/** @typedef {'lag' | 'rate' | 'delayMs'} Field */

const HEIGHT = 150;
/** A history that has just begun fills the chart from this width on. */
const MIN_SPAN_SECONDS = 60;
/** Keeps an idle chart from magnifying nothing. */
const FLOOR = 10;

/** The steps of an axis of durations, in milliseconds. */
const DURATION_STEPS = [1, 1000, 60_000, 3_600_000, 86_400_000].flatMap((unit, index, units) =>
  [1, 2, 5, 10, 20, 50, 100, 200, 500, 5000]
    .map((times) => times * unit)
    .filter((step) => step < (units[index + 1] ?? Infinity)),
);

const KINDS = {
  lag: { tick: short, value: count, combine: undefined },
  rate: { tick: short, value: rate, combine: undefined },
  delayMs: { tick: millis, value: millis, combine: Math.max },
};

/** @param {string} name */
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Each kind has a lane of its own above the chart, so none hides another. @param {uPlot} plot @param {Chart['spans']} spans */
function drawSpans(plot, spans) {
  const { ctx, bbox } = plot;
  const thickness = 3 * devicePixelRatio;
  ctx.save();
  [...new Set(spans.map(({ kind }) => kind))].sort().forEach((kind, lane) => {
    const [bands, bars] = [new Path2D(), new Path2D()];
    for (const { from, to } of spans.filter((span) => span.kind === kind)) {
      const [left = 0, right = 0] = [from, to].map((time) => plot.valToPos(time / 1000, 'x', true));
      const end = Math.min(right, bbox.left + bbox.width);
      const width = Math.max(end - Math.max(left, bbox.left), thickness);
      bands.rect(end - width, bbox.top, width, bbox.height);
      bars.rect(end - width, bbox.top - (lane + 1) * (thickness + devicePixelRatio), width, thickness);
    }
    ctx.fillStyle = colour(kind);
    ctx.globalAlpha = 0.09;
    ctx.fill(bands);
    ctx.globalAlpha = 1;
    ctx.fill(bars);
  });
  ctx.restore();
}

/** A value between two gaps has no line, so it gets a dot. @param {uPlot} plot @param {number} series */
function lonePoints({ data }, series) {
  const line = [...(data[series] ?? [])];
  return line.flatMap((value, at) =>
    value !== null && (line[at - 1] ?? line[at + 1] ?? null) === null ? [at] : [],
  );
}

/** @param {number} seconds @param {number} step */
function timeLabel(seconds, step) {
  const time = seconds * 1000;
  const midnight = new Date(time).getHours() === 0 && step >= 3600;
  return step >= 86_400 || midnight ? day(time) : clock(time, step < 60);
}

export class Plot {
  /** @param {HTMLElement} figure @param {Chart} chart */
  constructor(figure, chart) {
    this.chart = chart;
    this.field = /** @type {Field} */ (figure.dataset.chart);
    this.output = /** @type {HTMLElement} */ (figure.querySelector('.readout'));
    const box = /** @type {HTMLElement} */ (figure.querySelector('.plot'));
    this.plot = new uPlot(this.#options(box.clientWidth), [[], ...chart.lines.map(() => [])], box);
    this.resizing = new ResizeObserver(() => this.plot.setSize({ width: box.clientWidth, height: HEIGHT }));
    this.resizing.observe(box);
  }

  /** @param {Chart} chart With the same lines as before. */
  draw(chart) {
    this.chart = chart;
    this.plot.setData([
      chart.times.map((time) => time / 1000),
      ...chart.lines.map((line) => line[this.field]),
    ]);
  }

  destroy() {
    this.resizing.disconnect();
    this.plot.destroy();
  }

  /** The latest value, or the one under the cursor. @param {uPlot} plot */
  #readOut({ cursor: { idx } }) {
    const { value, combine } = KINDS[this.field];
    const whole = this.output.dataset.whole;
    const { times, lines, stepSeconds, to } = this.chart;
    const index = idx ?? times.length - 1;
    const time = times[index];
    const values = lines.map((line) => line[this.field][index]);
    const partial = !combine && values.includes(null) && total(values) !== null;
    const latest =
      stepSeconds > 1
        ? `${this.field === 'rate' ? 'mean' : 'peak'} since ${clock(time ?? to, stepSeconds < 60)}`
        : whole;
    const old = time !== undefined && (typeof idx === 'number' || to - time > (stepSeconds + 60) * 1000);
    show(this.output, [
      h('b', value(total(values, combine)), partial && '+'),
      h('small', old ? `at ${moment(time, stepSeconds < 60)}` : latest),
    ]);
  }

  /** @param {number} width @returns {uPlot.Options} */
  #options(width) {
    const { tick } = KINDS[this.field];
    const axis = { stroke: () => colour('muted'), font: `11px ${colour('sans')}`, ticks: { show: false } };
    /** @returns {[number, number]} */
    const timeRange = () => {
      const { range, from, to, times, spans } = this.chart;
      const first = Math.min(times[0] ?? to, spans[0]?.from ?? to, to - MIN_SPAN_SECONDS * 1000);
      return [(range === '15m' ? Math.max(from, first) : from) / 1000, to / 1000];
    };
    return {
      width,
      height: HEIGHT,
      padding: [13, 26, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, sync: { key: 'all' } },
      scales: {
        x: { range: timeRange },
        y: { range: (_, __, highest) => [0, Math.max(FLOOR, highest * 1.1)] },
      },
      axes: [
        {
          ...axis,
          size: 26,
          space: 70,
          grid: { show: false },
          values: (_, times, __, ___, step) => times.map((time) => timeLabel(time, step)),
        },
        {
          ...axis,
          size: this.field === 'delayMs' ? 58 : 46,
          space: 22,
          ...(this.field === 'delayMs' && { incrs: DURATION_STEPS }),
          grid: { stroke: () => colour('line'), width: 1 },
          values: (_, values) => values.map((one) => (one === 0 ? '0' : tick(one))),
        },
      ],
      series: [
        {},
        ...this.chart.lines.map(({ subject }, index) => {
          const stroke = () => colour(`series-${index % COLOURS}`);
          const fill =
            this.field === 'delayMs' || this.chart.lines.length > 4 ? undefined : () => `${stroke()}14`;
          return {
            label: subject,
            width: 1.6,
            stroke,
            fill,
            points: { show: false, filter: lonePoints, size: 4, width: 0, fill: stroke },
          };
        }),
      ],
      hooks: {
        drawAxes: [(plot) => drawSpans(plot, this.chart.spans)],
        setCursor: [(plot) => this.#readOut(plot)],
        setData: [(plot) => this.#readOut(plot)],
      },
    };
  }
}
