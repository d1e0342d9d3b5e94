// Real scraped rows cannot be shipped. Tests on them are skipped unless LANDFALL_TEST_DATA names a copy.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

const folder = process.env.LANDFALL_TEST_DATA ?? '';

export const hasRealData = folder !== '';
export const REAL_TABLES = ['locations', 'scrape_cache', 't_category_rankings', 't_sq_rankings'];

export const realFile = (name: string) => join(folder, 'data', `${name}.ndjson`);

export function realRows(name: string): Record<string, any>[] {
  return readFileSync(realFile(name), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
}

export const realLegacySchema = () => readFileSync(join(folder, 'legacy-schema.sql'), 'utf8');
