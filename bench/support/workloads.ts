// The two kinds of rows: how they are copied into staging, and what the clean tables must then hold.
import { CRAWL_ROWS, RANKS } from './seed.js';

export interface Workload {
  pipeline: string;
  table: string;
  /** The mark's column, which is also the name of its index. */
  mark: string;
  pending: string;
  /** Children first. */
  cleanTables: string[];
  transactionRows: number;
  /** Copies the rows with ids past `after`, within one transaction's bounds. */
  copy(seed: string, after: number, count: number, done?: boolean): string;
  /** Checksums of the clean tables, and the same worked out from staging by MySQL alone. */
  checksums: { clean: string; expected: string }[];
}

const checksum = (columns: string, from: string) =>
  `SELECT COUNT(*) AS n, SUM(CRC32(CONCAT_WS('|', ${columns}))) AS sum FROM ${from}`;

/** Landfall's keys of the staging row `s`. The generated rows hold nothing that needs escaping. */
export const PARENT_KEY = `CONCAT_WS('|', 'lf1', s.mall_id, s.category_id)`;
export const PRODUCT_KEY = `CONCAT_WS('|', 'lf1', s.crawl_created_at + 0, s.mall_id, s.category_id, s.ranking, s.product_id)`;

const COPIED =
  'product_id, mall_id, title, price, image, shop_url, shop_name, product_url, category_id, category_name, ranking';

export const RANKINGS: Workload = {
  pipeline: 'category-rankings',
  table: 't_category_rankings',
  mark: 'status',
  pending: 'status = 0',
  cleanTables: ['product_category_rankings', 'category_rankings'],
  transactionRows: RANKS,
  copy(seed, after, count, done = false) {
    const [crawl, from] = [Math.floor(after / CRAWL_ROWS), after % CRAWL_ROWS];
    return `INSERT INTO t_category_rankings (id, ${COPIED}, crawl_created_at, status)
      SELECT id + ${crawl * CRAWL_ROWS}, ${COPIED}, crawl_created_at + INTERVAL ${crawl} HOUR, ${Number(done)}
      FROM ${seed}.t_category_rankings WHERE id > ${from} AND id <= ${from + count}`;
  },
  checksums: [
    {
      clean: checksum(
        `c.mall_id, c.mall_category_id, p.unique_key, p.mall_id, mall_product_id, ranking, p.crawl_created_at,
         product_name, ROUND(price * 1000000), shop_name, image, product_url, shop_url`,
        'product_category_rankings p STRAIGHT_JOIN category_rankings c ON c.id = p.category_ranking_id',
      ),
      expected: checksum(
        `mall_id, category_id, ${PRODUCT_KEY}, mall_id, product_id, ranking, crawl_created_at,
         title, ROUND(price * 100) * 10000, shop_name, image, product_url, shop_url`,
        't_category_rankings s',
      ),
    },
    {
      clean: checksum('unique_key, mall_category_name, crawl_created_at', 'category_rankings'),
      expected: checksum(
        `${PARENT_KEY}, name, newest`,
        `(SELECT mall_id, category_id, MAX(category_name) AS name, MAX(crawl_created_at) AS newest
          FROM t_category_rankings WHERE ranking = 1 GROUP BY mall_id, category_id) s`,
      ),
    },
  ],
};

const fields = (...names: string[]) => names.map((name) => `data_payload ->> '$.${name}'`).join();

export const JOBS: Workload = {
  pipeline: 'jobs',
  table: 'scrape_cache',
  mark: 'fk_job_id',
  pending: 'fk_job_id IS NULL',
  cleanTables: ['jobs', 'companies'],
  transactionRows: 50,
  copy: (seed, after, count) =>
    `INSERT INTO scrape_cache (id, url, data_payload, scraped_at)
     SELECT id, url, data_payload, scraped_at FROM ${seed}.scrape_cache WHERE id > ${after} AND id <= ${after + count}`,
  checksums: [
    {
      clean: checksum(
        `s.id, j.url, portal, DATE_FORMAT(publication_date, '%d.%m.%Y'), position, company_crawler_name,
         CONCAT_WS(', ', zipcode, city), contract_type, detailed_location, original_salary, education`,
        `jobs j LEFT JOIN scrape_cache s ON s.fk_job_id = j.id LEFT JOIN companies c ON c.id = j.company_id
         LEFT JOIN locations l ON l.id = j.location_id`,
      ),
      expected: checksum(
        `id, url, 'ams', ${fields('inserted_updated', 'employment_type', 'company', 'url_location')},
         ${fields('contract_type', 'locations', 'salary', 'education')}`,
        'scrape_cache',
      ),
    },
  ],
};
