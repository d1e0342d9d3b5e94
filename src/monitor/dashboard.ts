import { readdirSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { extname, join } from 'node:path';
import { packageFile } from '../common/package-file.js';
import type { Route } from './http.js';

const TYPES: Record<string, string> = {
  '.html': 'text/html',
  '.css': 'text/css',
  '.js': 'text/javascript',
  '.svg': 'image/svg+xml',
};

/** One route for each of the dashboard's files. No request ever names a path on disk. */
export function dashboardRoutes(): [string, Route][] {
  const folder = packageFile('assets/dashboard');
  const require = createRequire(import.meta.url);
  const files: [string, string][] = [
    ['/', join(folder, 'index.html')],
    ...readdirSync(folder).map((name): [string, string] => [`/${name}`, join(folder, name)]),
    ['/uplot.js', require.resolve('uplot/dist/uPlot.esm.js')],
    ['/uplot.css', require.resolve('uplot/dist/uPlot.min.css')],
  ];
  return files.map(([path, file]) => [
    path,
    { reply: async () => ({ type: `${TYPES[extname(file)]}; charset=utf-8`, body: await readFile(file) }) },
  ]);
}
