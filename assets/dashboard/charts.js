import { h, show } from './dom.js';
import { clock, COLOURS, count, millis, short, swatchOf, total } from './format.js';
import uPlot from './uplot.js';

const HEIGHT = 150;
const MIN_SPAN_SECONDS = 60;

/** By the name of a history point's field. `floor` keeps an idle chart from magnifying nothing. */
const KINDS = {
  lag: { tick: short, value: count, floor: 10 },
  rowsPerSecond: { tick: short, value: count, floor: 10 },
  freshnessMs: { tick: millis, value: millis, floor: 10, combine: Math.max, sparse: true },
};

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function fade(name) {
  return ({ ctx, bbox }) => {
    const gradient = ctx.createLinearGradient(0, bbox.top, 0, bbox.top + bbox.height);
    gradient.addColorStop(0, `${colour(name)}38`);
    gradient.addColorStop(1, `${colour(name)}00`);
    return gradient;
  };
}

function createChart(figure, names) {
  const { tick, value, floor, combine, sparse } = KINDS[figure.dataset.chart];
  const [box, output] = [figure.querySelector('.plot'), figure.querySelector('output')];
  const axis = { stroke: () => colour('muted'), font: `11px ${colour('sans')}`, ticks: { show: false } };
  const readOut = ({ data: [times, ...lines], cursor: { idx } }) => {
    const shown = value(
      total(
        lines.map((line) => line[idx ?? times.length - 1]),
        combine,
      ),
    );
    show(output, [
      h('b', shown),
      h('small', typeof idx === 'number' ? `at ${clock(times[idx] * 1000)}` : combine ? 'slowest' : 'in all'),
    ]);
  };
  const plot = new uPlot(
    {
      width: box.clientWidth,
      height: HEIGHT,
      padding: [8, 24, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, sync: { key: 'all' } },
      scales: {
        x: { range: (_, from, to) => [Math.min(from, to - MIN_SPAN_SECONDS), to] },
        y: { range: (_, __, highest) => [0, Math.max(floor, highest * 1.1)] },
      },
      axes: [
        {
          ...axis,
          size: 26,
          space: 76,
          grid: { show: false },
          values: (_, times, __, ___, step) => times.map((time) => clock(time * 1000, step < 60)),
        },
        {
          ...axis,
          size: sparse ? 56 : 42,
          space: 22,
          grid: { stroke: () => colour('line'), width: 1 },
          values: (_, values) => values.map((one) => (one === 0 ? '0' : tick(one))),
        },
      ],
      series: [
        {},
        ...names.map((label, index) => ({
          label,
          width: 1.75,
          stroke: () => colour(`series-${index % COLOURS}`),
          fill: sparse ? undefined : fade(`series-${index % COLOURS}`),
          // Freshness exists only when rows flow, and a lone value has no line.
          points: {
            show: Boolean(sparse),
            size: 3.5,
            width: 0,
            fill: () => colour(`series-${index % COLOURS}`),
          },
        })),
      ],
      hooks: { setCursor: [readOut], setData: [readOut] },
    },
    [[], ...names.map(() => [])],
    box,
  );
  const resizing = new ResizeObserver(() => plot.setSize({ width: box.clientWidth, height: HEIGHT }));
  resizing.observe(box);
  return { field: figure.dataset.chart, plot, resizing };
}

let charts = [];
let charted = '';

matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => {
  for (const { plot } of charts) plot.redraw(false, true);
});

export function drawCharts(names, points) {
  if (charted !== names.join()) {
    for (const { plot, resizing } of charts) {
      resizing.disconnect();
      plot.destroy();
    }
    charts = [...document.querySelectorAll('[data-chart]')].map((figure) => createChart(figure, names));
    charted = names.join();
    show(
      document.querySelector('#legend'),
      names.map((name, index) => h('li', h(swatchOf(index)), name)),
    );
  }
  for (const { field, plot } of charts) {
    const lines = names.map((_, index) => points.map((point) => point[field][index] ?? null));
    plot.setData([points.map(({ at }) => at / 1000), ...lines]);
  }
}
