const known = (format) => (value) => (typeof value === 'number' ? format(value) : '–');

export const count = known((value) => Math.round(value).toLocaleString('en-US'));

export const short = known(
  new Intl.NumberFormat('en-US', { notation: 'compact', maximumFractionDigits: 1 }).format,
);

export const duration = known((seconds) => {
  if (seconds === 0) return '0 s';
  if (seconds < 0.9995) return `${Math.max(1, Math.round(seconds * 1000))} ms`;
  if (seconds < 9.95) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
});

export const millis = known((ms) => duration(ms / 1000));

export const ago = known((seconds) => (seconds < 2 ? 'just now' : `${duration(Math.round(seconds))} ago`));

export const clock = (time, seconds = true) =>
  new Date(time).toLocaleTimeString('en-GB', { timeStyle: seconds ? 'medium' : 'short' });

/** Null if nothing could be measured. */
export function total(values, combine = (a, b) => a + b) {
  const measured = values.filter((value) => typeof value === 'number');
  return measured.length > 0 ? measured.reduce((a, b) => combine(a, b)) : null;
}

export const COLOURS = 8;

/** The dot that ties a pipeline's name to its line in the charts. */
export const swatchOf = (index) => `i.swatch.series-${index % COLOURS}`;

export const toneOf = (verdict) =>
  verdict === 'ok' ? 'good' : ['falling-behind', 'unswept'].includes(verdict) ? 'warn' : 'bad';
