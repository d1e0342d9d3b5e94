import type { Fitter } from './fitter.js';
import { parseDecimal, sameDecimal, type Decimal } from './numbers.js';

/** A string or a number in JSON text. */
const SCALAR = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Past these bounds, MySQL's JSON parser may miss a double by its last digit. */
function parsesExactly({ digits, exponent }: Decimal): boolean {
  return digits < 2n ** 53n && digits > -(2n ** 53n) && Math.abs(exponent) <= 22;
}

/** MySQL keeps integers of 64 bits exactly, and any other number as a double. */
function spellNumber(text: string, onRounded: () => void): string {
  if (/^-?\d{1,20}$/.test(text) && BigInt(text) >= -(2n ** 63n) && BigInt(text) < 2n ** 64n)
    return String(BigInt(text));
  const double = Number(text);
  if (!Number.isFinite(double)) throw new RangeError('too large');
  const exact = parseDecimal(text);
  if (!exact || !sameDecimal(exact, parseDecimal(double)) || !parsesExactly(exact)) onRounded();
  return Number.isSafeInteger(double) || !Number.isInteger(double) ? String(double) : double.toExponential();
}

function spell(value: unknown, onRounded: () => void): string {
  if (typeof value === 'string')
    return value[0] === 'n' ? spellNumber(value.slice(1), onRounded) : JSON.stringify(value.slice(1));
  if (typeof value !== 'object' || value === null) return String(value);
  if (Array.isArray(value)) return `[${value.map((element) => spell(element, onRounded)).join()}]`;
  const members = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return `{${members.map((member) => member.map((part) => spell(part, onRounded)).join(':')).join()}}`;
}

/** One spelling for all JSON texts that MySQL stores alike. Throws if the text is no JSON. */
export function exactJson(text: string, onRounded: () => void = () => undefined): string {
  JSON.parse(text);
  // Numbers pass through JSON.parse as marked strings, since it would round those past 2^53.
  const marked = text.replace(SCALAR, (token) => (token[0] === '"' ? `"s${token.slice(1)}` : `"n${token}"`));
  return spell(JSON.parse(marked), onRounded);
}

/** Compares two results of `exactJson`, and allows for what MySQL's parser does to the last digit of a double. */
export function sameJson(a: string, b: string): boolean {
  if (a.replace(SCALAR, '') !== b.replace(SCALAR, '')) return false;
  const [left, right] = [a.match(SCALAR) ?? [], b.match(SCALAR) ?? []];
  const isNear = (x: string, y: string): boolean =>
    /[.e]/.test(x) && Math.abs(Number(x) - Number(y)) <= Math.abs(Number(x)) * 1e-15;
  return (
    left.length === right.length &&
    left.every((scalar, index) => scalar === right[index] || isNear(scalar, right[index]!))
  );
}

/** Refuses what JSON.stringify would drop, or turn into null or `{}`. A member that is undefined is left out. */
function strictly(this: unknown, _: string, value: unknown): unknown {
  const prototype: unknown =
    typeof value === 'object' && value !== null ? Object.getPrototypeOf(value) : null;
  const isPlain = prototype === null || prototype === Object.prototype || prototype === Array.prototype;
  const isLost =
    value === undefined ? Array.isArray(this) : typeof value === 'function' || typeof value === 'symbol';
  if (!isPlain || isLost || (typeof value === 'number' && !Number.isFinite(value)))
    throw new TypeError('no JSON');
  return value;
}

/** A string is JSON text, as in a staging row. Anything else is the value itself. */
export const fitJson: Fitter = (value, _, report) => {
  try {
    if (value instanceof Uint8Array || (value instanceof Date && Number.isNaN(value.getTime())))
      throw new TypeError('no JSON');
    const text =
      typeof value === 'string' || typeof value === 'bigint'
        ? String(value)
        : JSON.stringify(value, strictly);
    let rounded = false;
    const exact = exactJson(text, () => (rounded = true));
    if (rounded)
      report.lose('rounded', 'has a number with more digits than JSON keeps in MySQL. Give it as a string.');
    return exact;
  } catch {
    return report.reject('not-json', 'is not JSON. Give JSON text, or plain objects, lists and values.');
  }
};
