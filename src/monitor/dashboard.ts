import { readdirSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { extname, join } from 'node:path';
import { packageFile } from '../common/package-file.js';
import { docsRoutes } from './docs.js';
import { json, type Route, type Routes } from './http.js';

const TYPES: Record<string, string> = {
  '.html': 'text/html',
  '.css': 'text/css',
  '.js': 'text/javascript',
  '.svg': 'image/svg+xml',
};

/** The docs need these too. */
const OPEN = ['/page.css', '/docs.css', '/icon.svg'];

/** What the service and `landfall lag` both serve. Each file has a route, so no request ever names a path on disk. */
export function dashboardRoutes(page: 'index.html' | 'lag.html'): Routes {
  const folder = packageFile('assets/dashboard');
  const require = createRequire(import.meta.url);
  const names = readdirSync(folder).filter((name) => name === page || /\.(css|js|svg)$/.test(name));
  const files: [string, string][] = [
    ['/', join(folder, page)],
    ...names.map((name): [string, string] => [`/${name}`, join(folder, name)]),
    ['/uplot.js', require.resolve('uplot/dist/uPlot.esm.js')],
    ['/uplot.css', require.resolve('uplot/dist/uPlot.min.css')],
  ];
  return [
    ...files.map(([path, file]): [string, Route] => [
      path,
      {
        open: OPEN.includes(path),
        reply: async () => ({ type: `${TYPES[extname(file)]}; charset=utf-8`, body: await readFile(file) }),
      },
    ]),
    ...docsRoutes(),
    ['/api/access', { reply: ({ actions }) => json({ actions }) }],
    // Restarting Landfall mends no outage, so liveness does not depend on the servers.
    ['/healthz', { open: true, reply: () => ({ body: 'alive\n' }) }],
  ];
}
