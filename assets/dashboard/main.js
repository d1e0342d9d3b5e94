import { drawCharts } from './charts.js';
import { show } from './dom.js';
import { details, lostContact, overview } from './panels.js';

const POLL_MS = 2000;
const KEEP_MS = 15 * 60_000;

async function get(path) {
  // A page that was opened with a password in its address may not fetch relative to that.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(10_000) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

let points = [];
let last;

async function refresh() {
  const status = await get('api/status');
  const namesOf = (one) => one?.pipelines.map(({ name }) => name) ?? [];
  if (namesOf(status).join() !== namesOf(last).join()) points = [];
  points.push(...(await get(`api/history?after=${points.at(-1)?.at ?? 0}`)));
  points = points.filter(({ at }) => at > Date.parse(status.at) - KEEP_MS);
  last = status;
  document.title = status.healthy ? 'Landfall' : `${status.summary} Landfall`;
  show(document.querySelector('#overview'), overview(status));
  show(document.querySelector('#details'), details(status));
  drawCharts(namesOf(status), points);
}

for (;;) {
  try {
    // Asking makes the service take a sample, which a hidden tab has no use for.
    if (!document.hidden || !last) await refresh();
    document.body.classList.remove('stale');
  } catch (error) {
    document.title = 'No answer. Landfall';
    document.body.classList.add('stale');
    show(document.querySelector('#overview'), lostContact(error.message, last?.at));
  }
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
