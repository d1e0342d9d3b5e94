import { expect, it } from 'vitest';
import { Table, type Column } from '../../src/mysql/catalog.js';
import { fit, valueForNull, type Findings } from '../../src/sinks/fit.js';

function tableOf(definition: string, more: Partial<Column> = {}) {
  const [type, size, scale] = definition.split(/[(), ]+/);
  const isText = type!.endsWith('char');
  const column: Column = {
    ...{ name: 'c', type: type!, definition, nullable: true, default: null, extra: '' },
    ...{
      maxChars: Number(size),
      maxBytes: Number(size),
      charset: isText ? 'utf8mb4' : null,
      collation: isText ? 'utf8mb4_bin' : null,
    },
    scale: type === 'decimal' ? Number(scale) : /time/.test(type!) ? Number(size ?? 0) : null,
    ...more,
  };
  return new Table('d', 't', [column]);
}

function fitted(definition: string, value: any, whole: string[] = []) {
  const findings: Findings = { warnings: [] };
  const { c } = fit(tableOf(definition), { c: value }, whole, findings);
  return findings.rejection
    ? [`parked: ${findings.rejection.cause}`]
    : [c, ...findings.warnings.map(({ cause }) => cause)];
}

it.each<[string, any, any[]]>([
  ['varchar(3)', '😀😀😀😀', ['😀😀😀', 'clipped']],
  ['varchar(9)', '\ud83d', ['\ufffd', 'charset']],
  ['varchar(9)', NaN, ['parked: wrong-type']],
  ['tinyint', ' 12.0 ', [12]],
  ['tinyint', 128, ['parked: out-of-range']],
  ['int', '', ['parked: not-a-number']],
  ['bigint unsigned', 2n ** 64n - 1n, ['18446744073709551615']],
  ['decimal(6,2)', 1.005, ['1.01', 'rounded']],
  ['decimal(6,2)', '-.5', ['-0.50']],
  ['decimal(6,2)', '9999.995', ['parked: out-of-range']],
  ['decimal(30,1)', '12345678901234567890123', ['12345678901234567890123.0']],
  ['float', 19.99, [19.99]],
  ['float', 16777217, [16777216, 'rounded']],
  ['double', '0x10', ['parked: not-a-number']],
  ['datetime', '2026-08-31T23:30:00-02:00', ['2026-09-01 01:30:00']],
  ['datetime', '20260831100000', ['2026-08-31 10:00:00']],
  ['datetime', new Date('2026-08-31T23:59:59.900Z'), ['2026-08-31 23:59:59', 'rounded']],
  ['datetime(3)', '2026/8/1 9:05', ['2026-08-01 09:05:00.000']],
  ['date', '2026-02-30', ['parked: not-a-time']],
  ['date', '01.02.2026', ['parked: not-a-time']],
  ['year', 26, ['parked: out-of-range']],
  ['json', '{"b": 1.0, "a": 18446744073709551615}', ['{"a":18446744073709551615,"b":1}']],
  ['json', { a: new Map() }, ['parked: not-json']],
  ["set('a','b')", ['b', 'a'], ['a,b']],
])('fits a value to %s: %o', (definition, value, expected) => {
  expect(fitted(definition, value)).toEqual(expected);
});

it('parks a key rather than clip it', () => {
  expect(fitted('varchar(3)', 'abcd', ['c'])).toEqual(['parked: too-long']);
});

it('leaves out what is undefined, and keeps null', () => {
  const row = (c: null | undefined) => fit(tableOf('int'), { c }, [], { warnings: [] });
  expect([Object.keys(row(undefined)), row(null)]).toEqual([[], { c: null }]);
});

it("gives a NOT NULL column's default for NULL, or else the empty value", () => {
  const forNull = (definition: string, more = {}) =>
    valueForNull(tableOf(definition, { nullable: false, ...more }), 'c');
  expect([forNull('int', { default: '7' }), forNull('varchar(9)'), forNull('decimal(6,2)')]).toEqual([
    7,
    '',
    '0.00',
  ]);
  expect(forNull('datetime', { default: 'now()', extra: 'DEFAULT_GENERATED' })).toBeUndefined();
});
