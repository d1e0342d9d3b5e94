import { quoted } from '../../common/text.js';
import { BadRow } from '../problems.js';
import type { Convention } from './convention.js';
import { offsetMs, type TimeZone } from './time-zone.js';

export type DateOrder = 'day-first' | 'month-first';

/** A date and time as written. */
export interface Moment {
  /** The clock's reading, to the second, as if it were UTC. */
  clockMs: number;
  /** Fractions of a second with their point, or nothing. */
  fraction: string;
  /** Set where the text names its zone. */
  offsetMs?: number;
}

type Day = [year: number, month: number, day: number];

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

const TIME =
  /(?:t|,? +)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? *(am|pm|uhr)? *(z|utc|gmt|(?:utc|gmt)?[+-](?:[01]?\d)(?::?[0-5]\d)?)?$/;
const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun|die|mit|don|fre|sam|son)[a-z]*,? +/;
const MAX_DATE_LENGTH = 80;
const SPREADSHEET_EPOCH_MS = Date.UTC(1899, 11, 30);

function fullYear(digits: string): number {
  const year = Number(digits);
  return digits.length === 4 ? year : year + (year < 70 ? 2000 : 1900);
}

function monthNamed(word: string): number {
  return MONTHS.findIndex((names) => names.some((name) => name.startsWith(word))) + 1;
}

function dayByOrder(cell: string, parts: string[], order: Convention<DateOrder>): Day | undefined {
  const [first, second, year] = [Number(parts[0]), Number(parts[1]), fullYear(parts[2]!)];
  if (first > 31 || second > 31 || (first > 12 && second > 12)) return undefined;
  // 26/04/10 may have its year first, so it shows nothing.
  const dayFirst = first > 12 && parts[2]!.length === 4;
  const shown = dayFirst ? 'day-first' : second > 12 ? 'month-first' : undefined;
  if (shown && !order.show(shown)) {
    throw new BadRow(`${quoted(cell)} does not fit --dates ${order.chosen}. Correct the one or the other.`);
  }
  const question = `${quoted(cell)} does not show which part is the day. Add --dates day-first or --dates month-first.`;
  const reading = shown ?? (first === second ? 'day-first' : order.ask(question));
  return reading === 'day-first' ? [year, second, first] : [year, first, second];
}

function dayOf(text: string, cell: string, order: Convention<DateOrder>): Day | undefined {
  const match = (pattern: RegExp): string[] | undefined => pattern.exec(text)?.slice(1);
  let parts = match(/^(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?$/) ?? match(/^(\d{4})(\d\d)(\d\d)$/);
  if (parts) return parts.map(Number) as Day;
  parts = match(/^(\d\d?)\. ?(\d\d?)\. ?(\d{4}|\d\d)$/);
  if (parts) return [fullYear(parts[2]!), Number(parts[1]), Number(parts[0])];
  parts = match(/^(\d\d?)[-/](\d\d?)[-/](\d{4}|\d\d)$/);
  if (parts) return dayByOrder(cell, parts, order);
  parts = match(/^(\d\d?)(?:st|nd|rd|th|\.)?[- /]?([a-zä]{3,})[.,]?[- /](\d{4}|\d\d)$/);
  if (parts) return [fullYear(parts[2]!), monthNamed(parts[1]!), Number(parts[0])];
  parts = match(/^([a-zä]{3,})\.? (\d\d?)(?:st|nd|rd|th)?,? (\d{4})$/);
  return parts && [Number(parts[2]), monthNamed(parts[0]!), Number(parts[1])];
}

/** A spreadsheet's day count (1954 to 2173), or Unix time in seconds or milliseconds (from 2001). */
function momentOfNumber(text: string): Moment | undefined {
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

function momentOfText(text: string, cell: string, order: Convention<DateOrder>): Moment | undefined {
  const time = TIME.exec(text);
  const parts = dayOf(text.slice(0, time?.index).replace(WEEKDAY, ''), cell, order);
  if (!parts) return undefined;
  const [year, month, day] = parts;
  const [, hours = 0, minutes = 0, seconds = 0, fraction, half, zone] = time ?? [];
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

/** Reads a date, with or without a time, as programs, people and spreadsheets write it. */
export function readMoment(cell: string, order: Convention<DateOrder>): Moment {
  const text = cell.length > MAX_DATE_LENGTH ? '' : cell.normalize('NFKC').toLowerCase();
  const moment = momentOfNumber(text) ?? momentOfText(text, cell, order);
  if (moment) return moment;
  throw new BadRow(`${quoted(cell)} is not a date. Write it like 2026-04-30 or 2026-04-30 18:30:00.`);
}

/** The date as written, whatever its zone. */
export function dateText({ clockMs }: Moment): string {
  return new Date(clockMs).toISOString().slice(0, 10);
}

/** The instant in UTC, as MySQL writes it. `zone` applies where the text named none. */
export function instantText(moment: Moment, zone: TimeZone): string {
  const ms = moment.offsetMs === undefined ? zone(moment.clockMs) : moment.clockMs - moment.offsetMs;
  const text = new Date(ms ?? moment.clockMs).toISOString().slice(0, 19).replace('T', ' ');
  if (ms !== undefined) return text + moment.fraction;
  throw new BadRow(`the clocks skipped ${text} in the zone given. Correct the time or --timezone.`);
}
