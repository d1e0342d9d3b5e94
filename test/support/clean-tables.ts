import type { Session } from '../../src/mysql/session.js';

/** The clean tables' content, without ids and bookkeeping times, so that two databases can be compared. */
export async function cleanContent(db: Session, database: string) {
  const queries = {
    companies: `SELECT * FROM ${database}.companies ORDER BY BINARY company_crawler_name`,
    jobs: `SELECT j.*, c.company_crawler_name, l.zipcode, l.city FROM ${database}.jobs j
      LEFT JOIN ${database}.companies c ON c.id = j.company_id LEFT JOIN ${database}.locations l ON l.id = j.location_id ORDER BY BINARY j.url`,
    categories: `SELECT * FROM ${database}.category_rankings ORDER BY unique_key`,
    categoryProducts: `SELECT p.*, c.mall_category_id FROM ${database}.product_category_rankings p
      LEFT JOIN ${database}.category_rankings c ON c.id = p.category_ranking_id ORDER BY p.unique_key`,
    searches: `SELECT * FROM ${database}.search_query_rankings ORDER BY BINARY keyword`,
    searchProducts: `SELECT p.*, q.keyword FROM ${database}.product_search_query_rankings p
      LEFT JOIN ${database}.search_query_rankings q ON q.id = p.search_query_ranking_id ORDER BY p.unique_key`,
  };
  const incidental = /^(id|created_at|updated_at|company_id|location_id|\w+_ranking_id)$/;
  const content: Record<string, Record<string, any>[]> = {};
  for (const [name, sql] of Object.entries(queries)) {
    content[name] = (await db.rows(sql)).map((row) =>
      Object.fromEntries(Object.entries(row).filter(([column]) => !incidental.test(column))),
    );
  }
  return content as Record<keyof typeof queries, Record<string, any>[]>;
}

/** Each table's next id. */
export async function autoIncrements(db: Session, tables: string[]) {
  const next: Record<string, number> = {};
  for (const table of tables) {
    const [created] = await db.rows<Record<string, string>>(`SHOW CREATE TABLE ${table}`);
    next[table] = Number(/AUTO_INCREMENT=(\d+)/.exec(created!['Create Table']!)?.[1] ?? 1);
  }
  return next;
}
