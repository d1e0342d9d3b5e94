import { dateText, findDate, momentOfNumber, type Moment, type ReadOrder } from '../../common/dates.js';

const VIENNA = new Intl.DateTimeFormat('en-US', {
  timeZone: 'Europe/Vienna',
  year: 'numeric',
  month: '2-digit',
  day: '2-digit',
});

/** With two digits for the year, `26/04/10` could also have its year first, so it is not read. */
const dayFirst: ReadOrder = ([day, month, year]) =>
  year!.length === 4 ? [Number(year), Number(month), Number(day)] : undefined;

/** A time without a zone is taken to be Vienna's already. */
function dateInVienna(moment: Moment | undefined): string | null {
  if (!moment) return null;
  if (moment.offsetMs === undefined) return dateText(moment);
  const [month, day, year] = VIENNA.format(moment.clockMs - moment.offsetMs).split('/');
  return year!.length === 4 ? `${year}-${month}-${day}` : null;
}

/** The first date in a text, as `YYYY-MM-DD` in Vienna, or null if there is none or it is impossible. */
export function readDate(text: string): string | null {
  return dateInVienna(findDate(text)?.readZoned(dayFirst));
}

/** Also takes a text that is only a Unix time or a spreadsheet's day count. */
export function readDateOrNumber(text: string): string | null {
  return dateInVienna(momentOfNumber(text)) ?? readDate(text);
}
