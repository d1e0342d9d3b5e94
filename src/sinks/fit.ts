import { formatCount, quoted } from '../common/text.js';
import type { Column, Table } from '../mysql/catalog.js';
import { canonicalJson, idOf, mysqlTime, shortestFloat, type Row, type Value } from '../mysql/rows.js';
import type { Problem } from '../engine/pipeline.js';

/** What a transform may hand to a sink. */
export type Values = Record<string, Value | boolean | bigint | Date | undefined>;

/** Where `fit` leaves its findings. */
export interface Findings {
  warnings: Problem[];
  rejection?: Problem;
}

const INTEGER_BITS: Record<string, number> = { tinyint: 8, smallint: 16, mediumint: 24, int: 32, bigint: 64 };

export function integerRange({ type, definition }: Column): [bigint, bigint] | undefined {
  const bits = INTEGER_BITS[type];
  if (bits === undefined) return undefined;
  const size = 2n ** BigInt(bits);
  return definition.includes('unsigned') ? [0n, size - 1n] : [-size / 2n, size / 2n - 1n];
}

const isText = ({ type }: Column): boolean => type.endsWith('char') || type.endsWith('text');
const ASTRAL = /[\u{10000}-\u{10ffff}]/gu;

/** VARCHAR counts characters, and the TEXT types count bytes. */
function clip(text: string, column: Column): string {
  if (column.type.endsWith('text') && column.charset?.startsWith('utf8')) {
    const limit = column.maxBytes!;
    if (text.length * 3 <= limit || Buffer.byteLength(text) <= limit) return text;
    return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(limit)).read);
  }
  const limit = column.maxChars!;
  return text.length <= limit ? text : [...text.slice(0, 2 * limit)].slice(0, limit).join('');
}

function fitText(given: string, column: Column, whole: boolean, findings: Findings, field: string): string {
  const note = (cause: [whole: string, mended: string], message: string): void => {
    if (whole) findings.rejection ??= { field, cause: cause[0], message };
    else findings.warnings.push({ field, cause: cause[1], message });
  };
  let text = given.toWellFormed();
  if (column.charset === 'utf8mb3' && text !== (text = text.replace(ASTRAL, '\ufffd'))) {
    note(
      ['charset', 'charset'],
      `${quoted(given)} has characters that utf8mb3 lacks. Convert ${field} to utf8mb4.`,
    );
  }
  const clipped = clip(text, column);
  if (clipped.length === text.length) return column.type === 'char' ? text.replace(/ +$/, '') : text;
  note(
    ['too-long', 'clipped'],
    `${quoted(given)} (${formatCount([...text].length)} characters) does not fit ${column.definition}. ` +
      `Widen ${field}, then run \`landfall ${whole ? 'problems retry' : 'replay'}\`.`,
  );
  return clipped.trimEnd();
}

function fitTime(text: string, { type, scale }: Column): string {
  const match = /^(\d{4}-\d\d-\d\d)(?: (\d\d:\d\d:\d\d)(?:\.(\d+))?)?$/.exec(text);
  if (!match) return text;
  const [, date, time = '00:00:00', fraction = ''] = match;
  if (type === 'date') return date!;
  return scale ? `${date} ${time}.${fraction.padEnd(scale, '0').slice(0, scale)}` : `${date} ${time}`;
}

function fitValue(
  given: Values[string],
  table: Table,
  name: string,
  whole: boolean,
  findings: Findings,
): Value {
  const column = table.column(name);
  if (given === null || given === undefined) return null;
  if (Buffer.isBuffer(given)) return given;
  const value = given instanceof Date ? mysqlTime(given) : typeof given === 'boolean' ? Number(given) : given;
  const field = `${table.name}.${name}`;
  const refuse = (cause: string, reason: string): null => {
    findings.rejection ??= { field, cause, message: `${quoted(String(value))} ${reason}` };
    return null;
  };
  if (isText(column)) return fitText(String(value), column, whole, findings, field);
  if (column.type in INTEGER_BITS) {
    if (!/^-?\d+$/.test(String(value))) return refuse('not-a-number', 'is no whole number. Correct the row.');
    const [min, max] = integerRange(column)!;
    const integer = BigInt(value);
    return integer >= min && integer <= max
      ? idOf(integer)
      : refuse('out-of-range', `does not fit ${column.definition}. Correct the row, or widen ${field}.`);
  }
  switch (column.type) {
    case 'float':
    case 'double':
    case 'decimal': {
      const number = Number(value);
      if (!Number.isFinite(number)) return refuse('not-a-number', 'is no number. Correct the row.');
      if (column.type === 'decimal') {
        const exact = typeof value === 'string' && value.split('.')[1]?.length === column.scale;
        return exact ? value : number.toFixed(column.scale ?? 0);
      }
      const rounded = column.scale === null ? number : Number(number.toFixed(column.scale));
      if (column.type === 'double') return rounded;
      return Number.isFinite(Math.fround(rounded))
        ? shortestFloat(rounded)
        : refuse('out-of-range', `does not fit a FLOAT. Correct the row, or widen ${field}.`);
    }
    case 'date':
    case 'datetime':
    case 'timestamp':
      return fitTime(String(value), column);
    case 'json':
      try {
        return canonicalJson(String(value));
      } catch {
        return refuse('not-json', 'is not JSON. Correct the row.');
      }
    default:
      return typeof value === 'bigint' ? idOf(value) : value;
  }
}

type Shortcut = (value: Values[string]) => boolean;

/** Nearly every value is fine as it is, and this tells so without the work of `fitValue`. */
function shortcutFor(column: Column): Shortcut {
  const { type, charset, scale, maxBytes, maxChars } = column;
  if (isText(column) && type !== 'char' && charset === 'utf8mb4') {
    const safe = type === 'varchar' ? maxChars! : maxBytes! / 3;
    return (value) => typeof value === 'string' && value.length <= safe && value.isWellFormed();
  }
  const range = integerRange(column)?.map(Number);
  if (range)
    return (value) =>
      Number.isSafeInteger(value) && (value as number) >= range[0]! && (value as number) <= range[1]!;
  if (type === 'double' && scale === null) return Number.isFinite;
  const wholeSeconds = (type === 'timestamp' || type === 'datetime') && !scale;
  return (value) => wholeSeconds && typeof value === 'string' && value.length === 19;
}

const shortcuts = new WeakMap<Table, Record<string, Shortcut>>();

/**
 * Spells values as the table will give them back, so that they can be compared with stored ones.
 * Text that is too long is clipped with a warning, unless its column is in `whole`: then the row is refused.
 */
export function fit(table: Table, values: Values, whole: readonly string[], findings: Findings): Row {
  const row: Row = {};
  if (!shortcuts.has(table)) shortcuts.set(table, Object.create(null) as Record<string, Shortcut>);
  const known = shortcuts.get(table)!;
  for (const name in values) {
    const value = values[name];
    const isFine = (known[name] ??= shortcutFor(table.column(name)));
    row[name] = isFine(value)
      ? (value as Value)
      : fitValue(value, table, name, whole.includes(name), findings);
  }
  return row;
}

/** What a NULL becomes in this column. Undefined if only MySQL can compute it. */
export function valueForNull(table: Table, name: string): Value | undefined {
  const column = table.column(name);
  if (column.nullable) return null;
  if (column.extra.includes('DEFAULT_GENERATED')) return undefined;
  const fallback = isText(column) ? '' : /int$|float|double|decimal/.test(column.type) ? 0 : null;
  return fitValue(column.default ?? fallback, table, name, false, { warnings: [] });
}
