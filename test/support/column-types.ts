// Every column type that a server has, each with values to try: edges, zeros, and what MySQL must correct.
import fc from 'fast-check';

export interface ColumnType {
  definition: string;
  /** How the text that SELECT prints becomes a value. */
  kind: 'integer' | 'decimal' | 'float' | 'double' | 'text' | 'bytes';
  /** SQL expressions. */
  values: fc.Arbitrary<string>;
}

export interface Charset {
  name: string;
  collations: string[];
}

const range = (from: number, to: number) => Array.from({ length: to - from + 1 }, (_, index) => from + index);
const hex = (bytes: Uint8Array | string) => `x'${Buffer.from(bytes).toString('hex')}'`;
const utf8 = (text: string) => `_utf8mb4 ${hex(text)}`;
const edgesOr = (edges: unknown[], random: fc.Arbitrary<unknown>) =>
  fc.oneof(fc.constantFrom(...edges), random).map(String);
const pad = (value: number, digits = 2) => String(value).padStart(digits, '0');
const upTo = (max: number) => fc.noBias(fc.nat(max));
const digits = (maxLength: number) =>
  fc.string({ unit: fc.constantFrom(...'00123456789'), maxLength, size: 'max' });
const SIGNS = ['', ' UNSIGNED', ' ZEROFILL'];

const text = fc.string({
  maxLength: 12,
  unit: fc.oneof(
    fc.constantFrom(
      ...'aZ0 ,\\~"\'/\0\b\t\n\f\r\x1f\x7f\x80\x81€ßäÅłЖαאกა¥‾〜～−－ｱあ日本한中\u2028\ufeff😀',
    ),
    fc.string({ unit: 'binary', minLength: 1, maxLength: 1 }),
  ),
});

const doubles = fc.oneof(
  fc.constantFrom(0, 1, -1, 0.1, 19.99, 1234567, 2 ** 24 + 1, 2 ** 53, 1e14, 1e15, 1e16, 1e21, 1e-15, 1e-16),
  fc.constantFrom(
    Number('9.123456789012345'),
    1234567890123456.8,
    3.4028234e38,
    1e-45,
    Number.MAX_VALUE,
    Number.MIN_VALUE,
  ),
  fc.double({ noNaN: true, noDefaultInfinity: true }),
  fc
    .tuple(upTo(2 ** 31 - 1), fc.integer({ min: -28, max: 14 }))
    .map(([number, power]) => (number / -7) * 10 ** power),
  fc.tuple(upTo(1e9), upTo(1e6)).map(([high, low]) => Number(`9.${pad(high, 9)}${pad(low, 6)}`)),
);
const doubleSql = edgesOr(
  ['-0e0'],
  doubles.map((value) => value.toExponential()),
);

const decimalSql = (precision: number, scale: number) =>
  edgesOr(
    [0, '-0.0', '1e70', '-1e70', `0.${'0'.repeat(Math.max(0, scale - 1))}1`, "'none'"],
    fc
      .tuple(fc.constantFrom('', '-'), digits(precision - scale), digits(scale))
      .map(([sign, whole, fraction]) => `${sign}0${whole}.${fraction}0`),
  );

const fraction = edgesOr(
  ['', '.000001', '.999999', '.5', '.01'],
  upTo(999_999).map((micros) => `.${pad(micros, 6)}`),
);
const clock = (maxHours: number) =>
  fc
    .tuple(upTo(maxHours), upTo(59), upTo(59), fraction)
    .map(([h, m, s, f]) => `${pad(h)}:${pad(m)}:${pad(s)}${f}`);
const day = (from: number, to: number) =>
  fc.tuple(upTo(to - from), upTo(12), upTo(31)).map(([y, m, d]) => `${pad(from + y, 4)}-${pad(m)}-${pad(d)}`);
const quote = (value: string) => `'${value}'`;
const dateSql = edgesOr(['0000-00-00', '0001-01-01', '9999-12-31', '2024-02-31', 'none'], day(0, 9999)).map(
  quote,
);
const momentSql = (from: number, to: number, ...edges: string[]) =>
  edgesOr(
    ['0000-00-00 00:00:00', 'none', ...edges],
    fc.tuple(day(from, to), clock(23)).map((parts) => parts.join(' ')),
  ).map(quote);
const datetimeSql = momentSql(0, 9999, '9999-12-31 23:59:59.499999', '0000-00-00 00:00:00.25');
const timestampSql = momentSql(
  1970,
  2037,
  '1970-01-01 00:00:01',
  '2038-01-19 03:14:07.499999',
  '1970-01-01 00:00:00.5',
);
const timeSql = fc
  .tuple(
    fc.constantFrom('', '-'),
    edgesOr(['01:00:00', '838:59:59', '999:00:00', '00:00:00', '00:00:00.01', '00:00:01.000001'], clock(838)),
  )
  .map((parts) => quote(parts.join('')));

const integerSql = (bits: number) => {
  const edges = [bits - 1, bits, 53].flatMap((power) =>
    [-1n, 0n, 1n].map((step) => 2n ** BigInt(power) + step),
  );
  const random = fc.bigInt(-(2n ** BigInt(bits - 1)), 2n ** BigInt(bits));
  return edgesOr([0, 1, -1, "'none'", ...edges, ...edges.map((edge) => -edge)], random);
};

const bytesSql = fc.oneof(
  fc.uint8Array({ maxLength: 20 }).map(hex),
  fc.constantFrom("x'610000'", "x'6120'", "REPEAT(x'ff00', 400)"),
);
const textSql = fc.oneof(
  { weight: 5, arbitrary: text.map(utf8) },
  { weight: 1, arbitrary: fc.constantFrom("''", "'plain ascii'", "'end  '", "REPEAT('ä日x', 120)") },
);

const jsonKey = fc
  .oneof(fc.constantFrom('__proto__', 'constructor', '', '10', '9', 'b', 'aa', '$base64'), text)
  .map(utf8);
const { json } = fc.letrec<{ json: string }>((tie) => ({
  json: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(
      textSql,
      doubleSql,
      ...[16, 32, 64].map(integerSql),
      integerSql(16).map((value) => `CAST(${value} AS UNSIGNED)`),
      fc.constantFrom(
        'NULL',
        'TRUE',
        'FALSE',
        '105.50',
        "REPEAT(x'fb', 57)",
        "REPEAT(x'fb', 114)",
        "b'101'",
        'seen_at',
      ),
      decimalSql(50, 20).map((value) => `CAST(${value} AS DECIMAL(50, 20))`),
      decimalSql(12, 3),
      bytesSql,
      dateSql.map((value) => `CAST(${value} AS DATE)`),
      datetimeSql.map((value) => `CAST(${value} AS DATETIME(6))`),
      timeSql.map((value) => `CAST(${value} AS TIME(6))`),
      fc.json({ maxDepth: 2, stringUnit: 'binary' }).map((value) => `CAST(${utf8(value)} AS JSON)`),
    ),
    fc.array(tie('json'), { maxLength: 6 }).map((items) => `JSON_ARRAY(${items.join()})`),
    fc.array(fc.tuple(jsonKey, tie('json')), { maxLength: 6 }).map((pairs) => `JSON_OBJECT(${pairs.join()})`),
  ),
}));
const jsonSql = fc.oneof(
  json.map((value) => `JSON_EXTRACT(JSON_ARRAY(${value}), '$[0]')`),
  fc.array(doubleSql, { minLength: 20, maxLength: 20 }).map((values) => `JSON_ARRAY(${values.join()})`),
  // Past 64 KB, offsets take four bytes and more numbers are inlined.
  fc
    .tuple(json, integerSql(32))
    .map(([a, b]) => `JSON_OBJECT('a', JSON_ARRAY(${a}, ${b}, REPEAT('x"', 40000)), 'b', ${b})`),
);

const SHAPES = {
  POINT: 'POINT(1.5 -2)',
  LINESTRING: 'LINESTRING(0 0,1 1)',
  POLYGON: 'POLYGON((0 0,1 0,1 1,0 0))',
  MULTIPOINT: 'MULTIPOINT(0 0,1 1)',
  MULTILINESTRING: 'MULTILINESTRING((0 0,1 1))',
  MULTIPOLYGON: 'MULTIPOLYGON(((0 0,1 0,1 1,0 0)))',
  GEOMETRYCOLLECTION: 'GEOMETRYCOLLECTION()',
};
const shapeSql = (...shapes: string[]) =>
  fc
    .tuple(fc.constantFrom(...shapes), fc.constantFrom(0, 4326))
    .map(([shape, srid]) => `ST_GeomFromText('${shape}', ${srid})`);

const LABELS: Record<string, string> = {
  sjis: '10〜20代',
  latin1: '€ä',
  utf8mb4: 'é日',
  utf16: '日本',
  koi8r: 'Ж',
  gbk: '中',
};

/** SELECT prints it, but CONVERT refuses it. */
const LONE_SURROGATE = fc.constant("_ucs2 x'0041dee10042'");

function textTypes({ name, collations }: Charset, index: number): ColumnType[] {
  const kind = name === 'binary' ? 'bytes' : 'text';
  const values = name === 'binary' ? bytesSql : name === 'ucs2' ? fc.oneof(textSql, LONE_SURROGATE) : textSql;
  const labels = `'', 'a', 'b c', '${LABELS[name] ?? 'd'}'`;
  const large = ['TINYTEXT', 'TEXT', 'MEDIUMTEXT', 'LONGTEXT'];
  return [
    ...[
      `CHAR(${[10, 0, 70, 255][index % 4]})`,
      'CHAR(6)',
      'VARCHAR(20)',
      'VARCHAR(300)',
      large[index % 4]!,
    ].map((type) => ({ type, values })),
    { type: `ENUM(${labels})`, values: edgesOr(["'none'"], upTo(5)) },
    { type: `SET(${labels})`, values: edgesOr(["'a,none'"], upTo(15)) },
  ].map(({ type, values }, at) => ({
    definition: `${type} CHARSET ${name} COLLATE \`${collations[(index + at * 7) % collations.length]}\``,
    kind,
    values,
  }));
}

/** Every DECIMAL(p, s) that there is. They are many, so a quick run takes a sample. */
export const DECIMALS: ColumnType[] = range(1, 65).flatMap((precision) =>
  range(0, Math.min(30, precision)).map((scale) => ({
    definition: `DECIMAL(${precision}, ${scale})${SIGNS[(precision + scale) % 5] ?? ''}`,
    kind: 'decimal',
    values: decimalSql(precision, scale),
  })),
);

export function columnTypes(charsets: Charset[], hasVectors: boolean): ColumnType[] {
  const of = (kind: ColumnType['kind'], values: fc.Arbitrary<string>, ...definitions: string[]) =>
    definitions.map((definition) => ({ definition, kind, values }));
  const signed = (...types: string[]) => types.flatMap((type) => SIGNS.map((sign) => type + sign));
  const precise = (type: string) => range(0, 6).map((count) => `${type}(${count})`);
  const labels = (count: number) =>
    range(1, count)
      .map((number) => `'v${number}'`)
      .join();
  const integers = { TINYINT: 8, SMALLINT: 16, MEDIUMINT: 24, INT: 32, BIGINT: 64, 'BIGINT(30)': 64 };
  return [
    ...Object.entries(integers).flatMap(([type, bits]) => of('integer', integerSql(bits), ...signed(type))),
    ...of('integer', edgesOr([0, "'0'", 69, 70, 1901, 2155, 2156], upTo(2200)), 'YEAR', 'YEAR', 'YEAR'),
    ...of('float', doubleSql, ...signed('FLOAT', 'FLOAT(10, 2)', 'FLOAT(24)')),
    ...of('double', doubleSql, ...signed('DOUBLE', 'DOUBLE(16, 4)', 'DOUBLE(255, 30)', 'FLOAT(53)')),
    ...range(1, 64).flatMap((bits) => of('bytes', integerSql(bits), `BIT(${bits})`)),
    ...of('text', dateSql, 'DATE', 'DATE'),
    ...of('text', timeSql, ...precise('TIME')),
    ...of('text', datetimeSql, ...precise('DATETIME')),
    ...of('text', timestampSql, ...precise('TIMESTAMP')),
    ...of('text', edgesOr([255, 256, 300, 301], upTo(300)), `ENUM(${labels(300)})`),
    ...[8, 9, 17, 25, 33, 64].flatMap((count) => of('text', integerSql(count), `SET(${labels(count)})`)),
    ...of('text', jsonSql, ...range(1, 12).map(() => 'JSON')),
    ...of(
      'bytes',
      bytesSql,
      'BINARY(255)',
      'VARBINARY(255)',
      'VARBINARY(256)',
      'TINYBLOB',
      'BLOB',
      'MEDIUMBLOB',
      'LONGBLOB',
    ),
    ...of('bytes', shapeSql(...Object.values(SHAPES)), 'GEOMETRY'),
    ...Object.entries(SHAPES).flatMap(([type, shape]) => of('bytes', shapeSql(shape), type)),
    ...(hasVectors
      ? of(
          'bytes',
          upTo(999).map((n) => `TO_VECTOR('[${n}.5, -1]')`),
          'VECTOR(2)',
          'VECTOR',
          'VECTOR(9)',
        )
      : []),
    ...charsets.flatMap(textTypes),
  ];
}
