// Staging rows for tests. Each number gives another identity.

export const listing = (n: number, payload: Record<string, any> = {}) => ({
  url: `https://jobs.example.at/${n}`,
  data_payload: { employment_type: `Job ${n}`, company: `Company ${n % 50}`, ...payload },
  scraped_at: '2026-08-31 10:00:00',
});

export const categoryRow = (n: number, values: Record<string, any> = {}) => ({
  product_id: `P${n}`,
  mall_id: 1,
  category_id: `C${n % 20}`,
  category_name: `Category ${n % 20}`,
  title: `Product ${n}`,
  price: 19.99,
  ranking: 1 + (n % 100),
  crawl_created_at: '2026-08-31 10:00:00',
  ...values,
});

export const searchRow = (n: number, values: Record<string, any> = {}) => ({
  product_id: `P${n}`,
  mall_id: 1,
  keyword: `keyword ${n % 20}`,
  title: `Product ${n}`,
  ranking: 1 + (n % 100),
  sponsor: 0,
  crawl_created_at: '2026-08-31 10:00:00',
  ...values,
});

/** `count` rows, numbered from `from`. */
export const many = <T>(count: number, make: (n: number) => T, from = 1) =>
  Array.from({ length: count }, (_, index) => make(from + index));
