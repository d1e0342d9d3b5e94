import { keyOf, type Row } from '../../mysql/rows.js';
import type { Sink } from '../../engine/pipeline.js';
import { find } from '../../sinks/find.js';
import { fit } from '../../sinks/fit.js';
import { keepKnown, upsert } from '../../sinks/upsert.js';

/** Where both know a value, the first one's goes into `companies`. */
export const COMPANY_SOURCES = ['firmographics', 'linkedin'] as const;
export type CompanySource = (typeof COMPANY_SOURCES)[number];

const PROFILE_KEY = ['company_name', 'source'];
const NAME = ['company_crawler_name'];
const OF_THE_SEARCH = ['score', 'candidate_name', 'candidate_url', 'doubt'];
const SUMMARISED = ['website', 'linkedin_url', 'industry', 'employees'];

/** A search replaces the one before it, but never erases what a match gave. */
function mergeProfile(current: Row, incoming: Row): Row {
  const merged = keepKnown(current, incoming);
  for (const name of OF_THE_SEARCH) merged[name] = incoming[name] ?? null;
  return merged;
}

function summaryOf(profiles: Row[]): Row {
  const first = (name: string): string | null =>
    (profiles.find((profile) => profile[name])?.[name] as string | undefined) ?? null;
  const employees = first('employees')?.replace(/[\d+]$/, '$& employees');
  return {
    company_url: first('website') ?? first('linkedin_url'),
    company_info2: [first('industry'), employees].filter(Boolean).join(', ') || null,
  };
}

export const companyInfoSink: Sink<Row> = {
  tables: ['companies', 'company_profiles'],

  async write(items, target) {
    const [companies, table] = [await target.table('companies'), await target.table('company_profiles')];
    const searches = items
      .map((item) => ({
        item,
        values: fit(table, item.value, PROFILE_KEY, item),
        company: fit(companies, { company_crawler_name: item.value.company_name }, NAME, item),
      }))
      .filter(({ item }) => !item.rejection);

    // A company's columns follow from all of its profiles, so the sources may come in any order.
    const names = [...new Set(searches.map(({ values }) => values.company_name as string))].sort();
    const lock = target.writes !== 'none';
    const probes = names.map((name) => ({ company_crawler_name: name, company_name: name }));
    if (lock) await find(target.tx, { table: companies, by: NAME, read: [], lock }, probes);
    const stored = await find(
      target.tx,
      { table, by: ['company_name'], read: ['source', ...SUMMARISED], lock },
      probes,
    );
    const profiles = new Map<string, Row>();
    for (const row of [...stored.flatMap(({ rows }) => rows), ...searches.map(({ values }) => values)]) {
      const key = keyOf(row, PROFILE_KEY);
      profiles.set(key, keepKnown(profiles.get(key) ?? {}, row));
    }

    const writes = searches.map(({ item, values, company }) => {
      const summary = summaryOf(
        COMPANY_SOURCES.map((source) => profiles.get(keyOf({ ...values, source }, PROFILE_KEY)) ?? {}),
      );
      const fitted = fit(companies, summary, [], item);
      // Part of an address leads somewhere else.
      if (fitted.company_url !== summary.company_url) fitted.company_url = null;
      return { item, values: { ...company, ...fitted } };
    });
    const landings = await upsert(target, { table: companies, key: NAME, merge: keepKnown }, writes);
    searches.forEach(({ values }, index) => (values.company_id = landings[index]!.id ?? 0));
    await upsert(target, { table, key: PROFILE_KEY, own: true, merge: mergeProfile }, searches);
  },
};
