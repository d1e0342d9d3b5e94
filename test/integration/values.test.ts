// MySQL is the judge: what the binlog, a snapshot and a sweep give must be what its own SELECT prints.
// LANDFALL_TEST_ROUNDS makes it a long run, with every DECIMAL and every character of every character set.
import fc from 'fast-check';
import type { Connection } from 'mysql2/promise';
import { expect, test } from 'vitest';
import { requestSnapshot } from '../../src/cdc/snapshot/requests.js';
import { definePipeline, parentChildSink } from '../../src/index.js';
import { migrate } from '../../src/service/migrate.js';
import { columnTypes, DECIMALS, type Charset, type ColumnType } from '../support/column-types.js';
import type { TestDeployment } from '../support/deployment.js';
import { caughtUp, eventsIn } from '../support/faults.js';
import { deploy } from '../support/fixture.js';

const ROUNDS = Number(process.env.LANDFALL_TEST_ROUNDS ?? 1);
const LONG = ROUNDS > 1;
const TABLES = LONG ? 24 : 6;
const ROWS = LONG ? 60 : 16;

type Rows = Record<string, unknown>[];

async function charsetsOf(mysql: Connection) {
  const [rows] = await mysql.query<any[]>(
    `SELECT CHARACTER_SET_NAME AS name, MAXLEN AS maxBytes, JSON_ARRAYAGG(COLLATION_NAME) AS collations
     FROM information_schema.COLLATIONS JOIN information_schema.CHARACTER_SETS USING (CHARACTER_SET_NAME)
     GROUP BY 1, 2 ORDER BY 1`,
  );
  return rows as (Charset & { maxBytes: number })[];
}

/** What the server prints, untouched by the client, and read by the rules in docs/events.md. */
async function selected(mysql: Connection, table: string, kinds: Record<string, ColumnType['kind']>) {
  const columns = Object.entries(kinds);
  // MySQL prints these rounded, unless it is asked for all their digits.
  const list = columns.map(([name, kind]) => (/float|double/.test(kind) ? `CAST(${name} AS DOUBLE)` : name));
  const sql = `SELECT ${list.join()} FROM ${table} ORDER BY id`;
  const [rows] = await mysql.query<any[]>({ sql, typeCast: false, rowsAsArray: true });
  const valueOf = (bytes: Buffer | null, kind: string) => {
    if (bytes === null || kind === 'bytes') return bytes;
    const text = bytes.toString();
    if (kind === 'integer') return Number.isSafeInteger(Number(text)) ? Number(text) : String(BigInt(text));
    if (kind === 'decimal') return text.replace(/^0*(\d)/, '$1');
    return kind === 'text' ? text : Number(text);
  };
  return rows.map((row) =>
    Object.fromEntries(columns.map(([name, kind], at) => [name, valueOf(row[at], kind)])),
  );
}

async function published(app: TestDeployment, table: string, op: string) {
  const events = await eventsIn(app, table);
  return events.filter((event) => event.op === op).map(({ row }) => row);
}

function expectSame(
  path: string,
  rows: Rows,
  expected: Rows,
  types: Record<string, Omit<ColumnType, 'values'>>,
) {
  const byId = new Map(rows.map((row) => [row.id, row]));
  expect(byId.size, path).toBe(expected.length);
  const wrong = expected.flatMap((wanted) =>
    Object.entries(types).flatMap(([name, { definition, kind }]) => {
      const [value, right] = [byId.get(wanted.id)![name], wanted[name]];
      // A FLOAT has the shortest spelling that gives its 32 bits.
      const exact = kind === 'float' && typeof value === 'number' ? Math.fround(value) : value;
      const same = Buffer.isBuffer(right)
        ? Buffer.isBuffer(value) && right.equals(value)
        : Object.is(exact, right);
      if (same) return [];
      let from = 0;
      while (from < String(right).length && String(value)[from] === String(right)[from]) from++;
      const near = (one: unknown) =>
        typeof one === 'string' ? one.slice(Math.max(0, from - 30), from + 40) : one;
      return { path, definition: definition.slice(0, 70), value: near(value), right: near(right) };
    }),
  );
  expect(wrong.slice(0, 12)).toEqual([]);
}

const kindsOf = (types: Record<string, Pick<ColumnType, 'kind'>>) => ({
  id: 'integer' as const,
  ...Object.fromEntries(Object.entries(types).map(([name, { kind }]) => [name, kind])),
});

async function snapshot(app: TestDeployment, tables: string[]) {
  await caughtUp(app);
  for (const table of tables) await requestSnapshot(app.db, { database: app.name, table }, 'test');
  await caughtUp(app);
}

const seeds = Array.from({ length: ROUNDS }, (_, round) => 2026 + round);

test.each(seeds)('every type is the same on every path, with seed %i', { timeout: 600_000 }, async (seed) => {
  const tables = Array.from({ length: TABLES }, (_, index) => `t_values_${index}`);
  const swept = new Map(tables.map((table) => [table, [] as Rows]));
  const pipelines = tables.map((table, index) =>
    definePipeline({
      name: `values-${index}`,
      table,
      identity: ['id'],
      transform: (row) => (
        swept.get(table)!.push({ ...row }),
        { parent: { name: table }, child: { number: row.id! } }
      ),
      sink: parentChildSink({
        parent: { table: 'sources', key: ['name'] },
        child: { table: 'seen', key: ['source_id', 'number'], parentColumn: 'source_id' },
      }),
    }),
  );
  await using app = await deploy({
    migrate: false,
    config: { pipelines },
    env: { LANDFALL_PIPELINES: pipelines.map(({ name }) => name).join(), LANDFALL_KAFKA_PARTITIONS: '1' },
    sql: `CREATE TABLE sources (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(20) UNIQUE);
      CREATE TABLE seen (id INT AUTO_INCREMENT PRIMARY KEY, source_id INT, number INT, UNIQUE (source_id, number))`,
  });
  const mysql = await app.connect();
  await mysql.query("SET NAMES utf8mb4, sql_mode = 'ALLOW_INVALID_DATES', innodb_strict_mode = OFF");
  const [[{ version }]] = await mysql.query<any>('SELECT VERSION() AS version');
  const draw = <T>(arbitrary: fc.Arbitrary<T>, salt = 0) =>
    fc.sample(arbitrary, { seed: seed * 1e4 + salt, numRuns: 1 })[0]!;
  const decimals = LONG ? DECIMALS : draw(fc.subarray(DECIMALS, { minLength: 80, maxLength: 80 }));
  const all = [...columnTypes(await charsetsOf(mysql), Number.parseInt(version) >= 9), ...decimals];
  // The binlog lists signs and character sets by a column's place among its kind, so the order matters.
  const shuffled = draw(fc.shuffledSubarray(all, { minLength: all.length }));
  const typesOf = (index: number) =>
    Object.fromEntries(shuffled.flatMap((type, at) => (at % TABLES === index ? [[`c${at}`, type]] : [])));
  for (const [index, table] of tables.entries()) {
    const columns = Object.entries(typesOf(index)).map(([name, { definition }], at) => {
      const required = at % 3 === 0 && !/POINT|LINE|POLYGON|GEOM|VECTOR/.test(definition);
      return `${name} ${definition} ${required ? 'NOT NULL' : 'NULL'}`;
    });
    await mysql.query(`CREATE TABLE ${table} (id INT PRIMARY KEY, status INT NOT NULL DEFAULT 0,
      seen_at TIMESTAMP(3) DEFAULT '2026-01-02 03:04:05.678', KEY ((id * 2)), ${columns.join()})`);
  }
  await migrate(app.settings);
  await app.run(['reader']);

  const inserted = new Map<string, Rows>();
  for (const [index, table] of tables.entries()) {
    const types = typesOf(index);
    const cells = Object.values(types).map(({ values }) => fc.option(values, { nil: 'NULL', freq: 10 }));
    const rows = fc.sample(fc.noBias(fc.tuple(...cells)), { seed: seed * 100 + index, numRuns: 2 * ROWS });
    const names = Object.keys(types);
    const write = async (id: number, sql: string) => {
      await mysql.query(`SET binlog_transaction_compression = ${id % 2}`);
      await mysql.query(sql);
    };
    const assignments = (row: string[]) => names.map((name, at) => `${name} = ${row[at]}`).join();
    for (let id = 0; id < ROWS; id++)
      await write(id, `INSERT IGNORE INTO ${table} SET id = ${id}, ${assignments(rows[id]!)}`);
    inserted.set(table, await selected(mysql, table, kindsOf(types)));
    for (let id = 0; id < ROWS; id++)
      await write(id, `UPDATE IGNORE ${table} SET ${assignments(rows[ROWS + id]!)} WHERE id = ${id}`);
  }
  await snapshot(app, tables);

  const updated = new Map<string, Rows>();
  for (const [index, table] of tables.entries()) {
    const types = typesOf(index);
    updated.set(table, await selected(mysql, table, kindsOf(types)));
    expect(inserted.get(table)).toHaveLength(ROWS);
    expectSame('insert', await published(app, table, 'insert'), inserted.get(table)!, types);
    expectSame('update', await published(app, table, 'update'), updated.get(table)!, types);
    expectSame('snapshot', await published(app, table, 'snapshot'), updated.get(table)!, types);
  }
  for (const rows of swept.values()) rows.length = 0;
  await app.reconcile();
  for (const [index, table] of tables.entries())
    expectSame('sweep', swept.get(table)!, updated.get(table)!, typesOf(index));
  expect(
    await app.db.rows("SELECT message FROM landfall_problems WHERE message LIKE '%t\\_values%'"),
  ).toEqual([]);
});

/** Ranges of numbers, and the bytes that each stands for, among which are all of a character set's characters. */
function candidates({
  name,
  maxBytes,
}: {
  name: string;
  maxBytes: number;
}): [count: number, bytes: string][] {
  const bytes = (width: number, number = 'n') => `UNHEX(LPAD(HEX(${number}), ${2 * width}, '0'))`;
  if (name.startsWith('utf'))
    return [[0x110000, `CAST(CONVERT(CONVERT(${bytes(4)} USING utf32) USING ${name}) AS BINARY)`]];
  const gb18030 =
    '0x81308130 + (n DIV 12600 << 24) + (n DIV 1260 % 10 << 16) + (n DIV 10 % 126 << 8) + n % 10';
  const all: [number, string][] = [
    [256, bytes(1)],
    [65_536, bytes(2)],
    name === 'gb18030' ? [126 * 12_600, bytes(4, gb18030)] : [65_536, bytes(3, '0x8f0000 + n')],
  ];
  return all.slice(0, maxBytes);
}

test(
  'every character of every character set is what the server converts it to',
  { timeout: 1_800_000 },
  async () => {
    await using app = await deploy({ env: { LANDFALL_PIPELINES: 'jobs', LANDFALL_KAFKA_PARTITIONS: '1' } });
    const mysql = await app.connect();
    const charsets = (await charsetsOf(mysql)).filter(({ name }) => name !== 'binary');
    await mysql.query(`SET NAMES utf8mb4, sql_mode = '', group_concat_max_len = 1000000, max_error_count = 0;
    CREATE TABLE t_text (id INT AUTO_INCREMENT PRIMARY KEY, ${charsets.map(({ name }) => `${name} MEDIUMTEXT CHARSET ${name}`).join()});
    CREATE TABLE bytes (b INT PRIMARY KEY) WITH RECURSIVE r (b) AS (SELECT 0 UNION SELECT b + 1 FROM r WHERE b < 255) SELECT b FROM r`);
    await app.run(['reader']);
    for (const charset of charsets) {
      for (const [count, bytes] of candidates(charset)) {
        // A quick run takes all of the single bytes, and an even spread of the rest.
        const step = LONG || count === 256 ? 1 : count > 65_536 ? 257 : 7;
        for (let from = 0; from < count; from += 65_536 * step) {
          const character = `CONVERT(${bytes} USING ${charset.name})`;
          await mysql.query(`INSERT IGNORE INTO t_text (${charset.name}) SELECT CONVERT(GROUP_CONCAT(${bytes} SEPARATOR '') USING ${charset.name})
          FROM (SELECT ${from} + (high.b * 256 + low.b) * ${step} AS n FROM bytes high, bytes low WHERE high.b <= ${(count - from) / step / 256}) numbers
          WHERE n < ${count} AND CHAR_LENGTH(${character}) = 1 AND LENGTH(${character}) = LENGTH(${bytes})
            AND CHAR_LENGTH(CONVERT(${character} USING utf8mb4)) = 1 GROUP BY n DIV ${8192 * step}`);
        }
      }
    }
    await snapshot(app, ['t_text']);

    const [rows] = await mysql.query<any[]>(
      `SELECT id, ${charsets.map(({ name }) => `CAST(CONVERT(${name} USING utf8mb4) AS BINARY) AS ${name}`).join()} FROM t_text`,
    );
    for (const row of rows) for (const { name } of charsets) row[name] = row[name]?.toString() ?? null;
    const types = Object.fromEntries(
      charsets.map(({ name }) => [name, { definition: name, kind: 'text' as const }]),
    );
    const [[counts]] = await mysql.query<any>(
      `SELECT ${charsets.map(({ name }) => `SUM(CHAR_LENGTH(${name})) AS ${name}`).join()} FROM t_text`,
    );
    for (const { name, maxBytes } of charsets)
      expect(Number(counts[name]), name).toBeGreaterThanOrEqual(maxBytes === 1 ? 128 : 1000);
    if (LONG)
      console.log(
        `${Object.values(counts).reduce((sum: number, count) => sum + Number(count), 0)} characters in ${charsets.length} sets`,
      );
    expectSame('insert', await published(app, 't_text', 'insert'), rows, types);
    expectSame('snapshot', await published(app, 't_text', 'snapshot'), rows, types);
  },
);
