// The spellings of a date, shared by `import` and by the pipelines that read dates in payloads.

/** A date and time as written. */
export interface Moment {
  /** The clock's reading, to the second, as if it were UTC. */
  clockMs: number;
  /** Fractions of a second with their point, or nothing. */
  fraction: string;
  /** Set where the text names its zone. */
  offsetMs?: number;
}

export type Day = [year: number, month: number, day: number];

/** Says which day `05/04/2026` is, given its three numbers as written. */
export type ReadOrder = (parts: string[]) => Day | undefined;

const MONTHS = [
  'january januar jänner jän',
  'february februar feber',
  'march märz mrz',
  'april',
  'may mai',
  'june juni',
  'july juli',
  'august',
  'september',
  'october oktober',
  'november',
  'december dezember',
].map((names) => names.split(' '));

const SPREADSHEET_EPOCH_MS = Date.UTC(1899, 11, 30);

export function fullYear(digits: string): number {
  const year = Number(digits);
  return digits.length === 4 ? year : year + (year < 70 ? 2000 : 1900);
}

function monthNamed(word: string): number {
  return MONTHS.findIndex((names) => names.some((name) => name.startsWith(word))) + 1;
}

/** A month's name, or at least its first three letters. */
const MONTH = MONTHS.flat()
  .flatMap((name) => [...name].map((_, index) => name.slice(0, index + 1)).slice(2))
  .join('|');
/** What may stand before a date that fills a text. */
export const WEEKDAY = '^(?:(?:mon|tue|wed|thu|fri|sat|sun|die|mit|don|fre|sam|son)[a-z]*,? )?';
const YEAR = String.raw`(\d{4}|\d\d)`;
const TIME = String.raw`(?:t|,? +(?:um )?)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? *(am|pm|uhr)? *(z\b|(?:utc|gmt)?[+-](?:[01]?\d)(?::?[0-5]\d)?|utc|gmt)?`;

/** Each pattern has three groups. */
const DAYS: [pattern: string, read: (parts: string[], order: ReadOrder) => Day | undefined][] = [
  [String.raw`(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?`, (parts) => parts.map(Number) as Day],
  [String.raw`(?<=${WEEKDAY})(\d{4})(\d\d)(\d\d)`, (parts) => parts.map(Number) as Day],
  [String.raw`(\d\d?) ?\. ?(\d\d?) ?\. ?${YEAR}`, ([d, m, y]) => [fullYear(y!), Number(m), Number(d)]],
  [String.raw`(\d\d?) ?[-/] ?(\d\d?) ?[-/] ?${YEAR}`, (parts, order) => order(parts)],
  [
    String.raw`(\d\d?)(?:st|nd|rd|th|\.)?[- /]?(${MONTH})[.,]?[- /]${YEAR}`,
    ([d, m, y]) => [fullYear(y!), monthNamed(m!), Number(d)],
  ],
  [
    String.raw`(?<![a-z])(${MONTH})\.? (\d\d?)(?:st|nd|rd|th)?,? (\d{4})`,
    ([m, d, y]) => [Number(y), monthNamed(m!), Number(d)],
  ],
];

// A date is no part of a longer number, and the hour of "5 Apr 10:30" is not its year.
const FORMS = DAYS.map(([day, read]) => ({
  pattern: new RegExp(String.raw`(?<!\d\.?)${day}(?!\d|(?<!\d{4}):\d)(?:${TIME})?`),
  read,
}));

export interface FoundDate {
  /** The text around the date, in lower case. */
  before: string;
  after: string;
  /** Gives undefined if there is no such day or time. */
  read(order: ReadOrder): Moment | undefined;
  /** The same, but it leaves out a time that names no zone, or whose zone may be the end of `10:00-12:00`. */
  readZoned(order: ReadOrder): Moment | undefined;
}

/** The first date in a text, with its time if one follows. */
export function findDate(given: string): FoundDate | undefined {
  const text = given.normalize('NFKC').toLowerCase().replace(/\s+/g, ' ');
  const [first] = FORMS.flatMap(({ pattern, read }) => {
    const match = pattern.exec(text);
    return match ? { match, read } : [];
  }).sort((a, b) => a.match.index - b.match.index);
  if (!first) return undefined;
  const { match, read } = first;
  const time = match.slice(4);
  const [, , seconds, , , zone] = time;
  const isZoned =
    zone !== undefined && (!zone.startsWith('-') || seconds !== undefined || /\dt\d/.test(match[0]));
  const readWith = (order: ReadOrder, withTime: boolean): Moment | undefined => {
    const day = read(match.slice(1, 4), order);
    return day && momentOf(day, withTime ? time : []);
  };
  return {
    before: text.slice(0, match.index),
    after: text.slice(match.index + match[0].length),
    read: (order) => readWith(order, true),
    readZoned: (order) => readWith(order, isZoned),
  };
}

function momentOf([year, month, day]: Day, time: (string | undefined)[]): Moment | undefined {
  const [hours = 0, minutes = 0, seconds = 0, fraction, half, zone] = time;
  const twelveHours = half === 'am' || half === 'pm';
  const hour = twelveHours ? (Number(hours) % 12) + (half === 'pm' ? 12 : 0) : Number(hours);
  if (Number(hours) > (twelveHours ? 12 : 23) || Number(minutes) > 59 || Number(seconds) > 59)
    return undefined;
  const clock = new Date(Date.UTC(year, month - 1, day, hour, Number(minutes), Number(seconds)));
  if (year < 1000 || clock.getUTCMonth() !== month - 1 || clock.getUTCDate() !== day) return undefined;
  return {
    clockMs: clock.getTime(),
    fraction: fractionOf(fraction),
    offsetMs: zone ? offsetMs(zone) : undefined,
  };
}

/** A spreadsheet's day count (1954 to 2173), or Unix time in seconds or milliseconds (from 2001). */
export function momentOfNumber(text: string): Moment | undefined {
  if (/^[2-9]\d{4}([.,]\d+)?$/.test(text)) {
    const seconds = Math.round(Number(text.replace(',', '.')) * 86_400);
    return { clockMs: SPREADSHEET_EPOCH_MS + seconds * 1000, fraction: '' };
  }
  const [, seconds, millis, fraction] = /^([1-3]\d{9})(?:(\d{3})|\.(\d+))?$/.exec(text) ?? [];
  if (!seconds) return undefined;
  return { clockMs: Number(seconds) * 1000, fraction: fractionOf(millis ?? fraction), offsetMs: 0 };
}

function fractionOf(digits = ''): string {
  return Number(digits) > 0 ? `.${digits.slice(0, 6)}` : '';
}

/** `+02:00`, `-0530` or `+9` in milliseconds. Anything else is UTC. */
export function offsetMs(text: string): number {
  const [, sign, hours = 0, minutes = 0] = /([+-])(\d\d?)(?::?(\d\d))?(?::\d\d)?$/.exec(text) ?? [];
  return (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
}

/** The date as written, whatever its zone. */
export function dateText({ clockMs }: Moment): string {
  return new Date(clockMs).toISOString().slice(0, 10);
}
