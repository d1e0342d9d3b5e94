// @ts-check
// Runs the SQL on standard input against LANDFALL_MYSQL_URL, and prints what it selects.
// It lets docs/walkthrough.md do without a MySQL client.
import { text } from 'node:stream/consumers';
import { createConnection } from 'mysql2/promise';

const url = new URL(process.env.LANDFALL_MYSQL_URL ?? '');
const database = decodeURIComponent(url.pathname.slice(1));
url.pathname = '';

const mysql = await createConnection({
  uri: url.href,
  multipleStatements: true,
  allowPublicKeyRetrieval: true,
});
try {
  const prelude = mysql.format('CREATE DATABASE IF NOT EXISTS ??; USE ??;', [database, database]);
  const [results] = await mysql.query({ sql: prelude + (await text(process.stdin)), rowsAsArray: true });
  for (const rows of /** @type {(object | string[][])[]} */ (results)) {
    if (Array.isArray(rows)) for (const row of /** @type {string[][]} */ (rows)) console.log(row.join('\t'));
  }
} finally {
  await mysql.end();
}
