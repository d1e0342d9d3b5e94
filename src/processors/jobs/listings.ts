import { getDomainWithoutSuffix } from 'tldts';
import { quoted } from '../../common/text.js';
import type { Row } from '../../mysql/rows.js';
import type { Notes, Pipeline } from '../../engine/pipeline.js';
import { jobsSink, type Listing } from './listings-sink.js';
import { readDate } from './dates.js';
import { fieldOf, fieldText, parsePayload, payloadOf, text } from '../values.js';

/** The payload fields that a listing is read from. Each can be mapped to another name or path. */
export const JOB_FIELDS = [
  'url',
  'employment_type',
  'company',
  'url_location',
  'inserted_updated',
  'contract_type',
  'locations',
  'salary',
  'education',
] as const;

export type JobFields = Partial<Record<(typeof JOB_FIELDS)[number], string>>;

/** The registrable domain's name: `ams` for jobs.ams.at. */
export function portalOf(url: string): string | null {
  return getDomainWithoutSuffix(url) || null;
}

export function readPostcode(value: string): string | null {
  // Not a part of a longer number, nor of a decimal.
  return /(?<![\d]|\d\.)\d{4}(?!\d|\.\d*[1-9])/.exec(value)?.[0] ?? null;
}

export function readListing(row: Row, notes: Notes, fields: JobFields = {}): Listing {
  const payload = payloadOf(row, 'data_payload', notes);
  const path = (name: keyof JobFields): string => fields[name] ?? name;
  const field = (name: keyof JobFields): string | null => fieldText(payload, path(name), notes);
  const understood = (
    name: keyof JobFields,
    read: (value: string) => string | null,
    what: string,
  ): string | null => {
    const value = field(name);
    const result = value === null ? null : read(value);
    if (value !== null && result === null)
      notes.warn(path(name), 'not-understood', `${quoted(value)} is not ${what}.`);
    return result;
  };

  const inPayload = field('url');
  const url = text(row.url) ?? inPayload;
  if (url === null) notes.reject('url', 'missing', 'Neither the row nor its payload has a url. Set one.');
  if (inPayload !== null && inPayload !== url) {
    notes.warn('url', 'url-differs', `The payload's url is ${quoted(inPayload)}. The column's was used.`);
  }
  const portal = portalOf(url);
  if (portal === null)
    notes.warn('url', 'not-understood', `${quoted(url)} has no domain to name the portal by.`);

  const [scraped, company, named] = [fieldOf(payload, path('company')), field('company'), field('locations')];
  return {
    job: {
      url,
      portal,
      position: field('employment_type'),
      contract_type: field('contract_type'),
      detailed_location: named,
      original_salary: field('salary'),
      education: field('education'),
      publication_date: understood('inserted_updated', readDate, 'a date such as 31.08.2026 or 2026-08-31'),
    },
    company: company !== null && typeof scraped === 'string' ? scraped : company,
    where: { postcode: understood('url_location', readPostcode, 'a four-digit postcode'), named },
  };
}

export function jobsPipeline(database: string, fields: JobFields = {}): Pipeline<Listing> {
  return {
    name: 'jobs',
    table: 'scrape_cache',
    database,
    schema: 'ScrapeCache',
    mark: { column: 'fk_job_id', pending: null, done: 'id' },
    identity: ['url'],
    partitionBy: ['url'],
    complete(row) {
      if (text(row.url) !== null) return row;
      const url = fieldOf(parsePayload(row.data_payload), fields.url ?? 'url');
      return typeof url === 'string' ? { ...row, url } : row;
    },
    transform: (row, notes) => readListing(row, notes, fields),
    sink: jobsSink,
    reconcileIntervalMs: 30_000,
  };
}
