const VIENNA = new Intl.DateTimeFormat('en-US', {
  timeZone: 'Europe/Vienna',
  year: 'numeric',
  month: '2-digit',
  day: '2-digit',
});

const ISO =
  /(?<!\d)(\d{4})[-/](\d\d?)[-/](\d\d?)(?!\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d(?::?\d\d)?)?)?/i;
const DAY_FIRST = /(?<!\d\.?)(\d\d?) ?([./-]) ?(\d\d?) ?\2 ?(\d{4})(?!\d)/;

function calendarDate(year: number, month: number, day: number): string | null {
  const date = new Date(Date.UTC(year, month - 1, day));
  const real = year >= 1000 && date.getUTCMonth() === month - 1 && date.getUTCDate() === day;
  return real ? date.toISOString().slice(0, 10) : null;
}

function dateInVienna(instant: Date): string | null {
  if (Number.isNaN(instant.getTime())) return null;
  const [month, day, year] = VIENNA.format(instant).split('/').map(Number);
  return calendarDate(year!, month!, day!);
}

/**
 * The first date in a text, as `YYYY-MM-DD`, or null if there is none or it is impossible. Day first, always.
 * A time with a zone gives the date in Vienna; one without is taken to be Vienna's already.
 */
export function readDate(text: string): string | null {
  const iso = ISO.exec(text);
  const dayFirst = DAY_FIRST.exec(text);
  if (dayFirst && (!iso || dayFirst.index < iso.index)) {
    return calendarDate(Number(dayFirst[4]), Number(dayFirst[3]), Number(dayFirst[1]));
  }
  if (!iso) return null;
  const [, year, month, day, time, zone] = iso;
  const date = calendarDate(Number(year), Number(month), Number(day));
  if (date === null || zone === undefined) return date;
  const offset = zone
    .toUpperCase()
    .replace(/^([+-]\d\d):?(\d\d)?$/, (_, hours: string, minutes = '00') => `${hours}:${minutes}`);
  return dateInVienna(new Date(`${date}T${time}${offset}`));
}
