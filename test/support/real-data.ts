// Real scraped rows cannot be shipped. Tests on them run where a copy lies beside the checkout, and are skipped elsewhere.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { packageFile } from '../../src/common/package-file.js';

const folder = process.env.LANDFALL_TEST_DATA ?? packageFile('../shared');

export const hasRealData = existsSync(join(folder, 'data'));
export const REAL_TABLES = ['locations', 'scrape_cache', 't_category_rankings', 't_sq_rankings'];

export const realFile = (name: string) => join(folder, 'data', `${name}.ndjson`);

export function realRows(name: string): Record<string, any>[] {
  return readFileSync(realFile(name), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
}

export const realLegacySchema = () => readFileSync(join(folder, 'legacy-schema.sql'), 'utf8');
