// The orders example, for tests of what any pipeline can do.
import { readFileSync } from 'node:fs';
import { orders } from '../../examples/orders/landfall.config.js';
import { packageFile } from '../../src/common/package-file.js';
import type { TestDeployment } from './deployment.js';
import { deploy } from './fixture.js';

export const ORDERS_SQL = readFileSync(packageFile('examples/orders/tables.sql'), 'utf8');

export function deployOrders({ kafka = false, pipeline = orders } = {}) {
  const env = {
    LANDFALL_PIPELINES: 'orders',
    LANDFALL_CONFIG: packageFile('examples/orders/landfall.config.js'),
  };
  return deploy({ sql: ORDERS_SQL, env, kafka, config: { pipelines: [pipeline] } });
}

/** By ref, each order with its parents and lines, as MySQL's own SELECT gives them. */
export async function ordersIn(t: TestDeployment, database = t.name) {
  const rows = await t.db.rows<any>(
    `SELECT ref, note, s.name AS shop, c.code AS country,
       (SELECT GROUP_CONCAT(sku, '×', quantity ORDER BY sku) FROM ${database}.order_lines WHERE order_id = o.id) AS \`lines\`
     FROM ${database}.orders o LEFT JOIN ${database}.shops s ON s.id = shop_id LEFT JOIN ${database}.countries c ON c.id = country_id`,
  );
  return Object.fromEntries(rows.map(({ ref, ...order }) => [ref, order]));
}
