// Dates and times, spelt as SELECT spells them in UTC. Zero and invalid dates are values like any other.

const pad = (value: number, digits = 2): string => String(value).padStart(digits, '0');

const spellDate = (year: number, month: number, day: number): string =>
  `${pad(year, 4)}-${pad(month)}-${pad(day)}`;

/** Hours, then six bits each of minutes and seconds. */
const spellClock = (bits: number): string => `${pad(bits >> 12)}:${pad((bits >> 6) & 63)}:${pad(bits & 63)}`;

/** Year × 13 + month, then five bits of days, then 17 of the clock. */
function spellDatetime(bits: number): string {
  const date = Math.floor(bits / 2 ** 17);
  const months = date >> 5;
  return `${spellDate(Math.floor(months / 13), months % 13, date & 31)} ${spellClock(bits % 2 ** 17)}`;
}

/** A byte holds two digits of a fraction of a second. */
export const fractionBytes = (digits: number): number => (digits + 1) >> 1;

function spellFraction(value: number, digits: number): string {
  return digits === 0 ? '' : `.${pad(value, 2 * fractionBytes(digits)).slice(0, digits)}`;
}

function readFraction(buffer: Buffer, at: number, digits: number): string {
  return digits === 0 ? '' : spellFraction(buffer.readUIntBE(at, fractionBytes(digits)), digits);
}

export function readDate(buffer: Buffer, at: number): string {
  const bits = buffer.readUIntLE(at, 3);
  return spellDate(bits >> 9, (bits >> 5) & 15, bits & 31);
}

/** The whole of it, fraction included, is one number that is counted from the middle of its range. */
export function readTime(buffer: Buffer, at: number, digits: number): string {
  const unit = 256 ** fractionBytes(digits);
  const signed = buffer.readUIntBE(at, 3 + fractionBytes(digits)) - 2 ** 23 * unit;
  const size = Math.abs(signed);
  return `${signed < 0 ? '-' : ''}${spellClock(Math.floor(size / unit))}${spellFraction(size % unit, digits)}`;
}

type Read = (buffer: Buffer, at: number) => string;

/** The rows of one statement mostly share their second, which is slow to spell. */
function bySecond(bytes: number, digits: number, spell: (bits: number) => string): Read {
  let [last, text] = [-1, ''];
  return (buffer, at) => {
    const bits = buffer.readUIntBE(at, bytes);
    if (bits !== last) [last, text] = [bits, spell(bits)];
    return text + readFraction(buffer, at + bytes, digits);
  };
}

export function datetimeReader(digits: number): Read {
  return bySecond(5, digits, (bits) => spellDatetime(bits - 2 ** 39));
}

export function timestampReader(digits: number): Read {
  return bySecond(4, digits, (seconds) =>
    seconds === 0 ? spellDatetime(0) : new Date(seconds * 1000).toISOString().slice(0, 19).replace('T', ' '),
  );
}

/** Inside JSON, a time is a signed 64-bit number whose low 24 bits are microseconds. */
export function spellPackedTime(packed: bigint, kind: 'date' | 'time' | 'datetime'): string {
  const size = packed < 0 ? -packed : packed;
  const [bits, fraction] = [Number(size >> 24n), spellFraction(Number(size & 0xffffffn), 6)];
  if (kind === 'time') return `${packed < 0 ? '-' : ''}${spellClock(bits)}${fraction}`;
  return kind === 'date' ? spellDatetime(bits).slice(0, 10) : spellDatetime(bits) + fraction;
}
