import { quoted } from '../../common/text.js';
import type { Id } from '../../mysql/rows.js';
import { list } from '../../mysql/sql.js';
import type { Problem, Target } from '../../engine/pipeline.js';

export interface Place {
  id: Id;
  zipcode: string;
  city: string | null;
}

export interface Whereabouts {
  postcode: string | null;
  /** Free text that may name the city. */
  named: string | null;
}

const LETTER = /[\p{L}\p{N}]/u;

/** Letter case and the spaces around commas vary: `Wien,Neubau` is `Wien, Neubau`. */
function plain(text: string): string {
  return text
    .normalize()
    .toLowerCase()
    .replace(/\s*,\s*/g, ',')
    .trim();
}

function names(text: string, city: string): boolean {
  for (let at = text.indexOf(city); at >= 0 && city !== ''; at = text.indexOf(city, at + 1)) {
    if (!LETTER.test(text[at - 1] ?? '') && !LETTER.test(text[at + city.length] ?? '')) return true;
  }
  return false;
}

/** Of the places that share a postcode, lowest id first: the one whose city is named, else the first. */
export function choosePlace(places: Place[], named: string | null): Place | undefined {
  if (places.length < 2 || named === null) return places[0];
  const text = plain(named);
  const hits = places
    .map((place) => ({ place, city: plain(place.city ?? '') }))
    .filter(({ city }) => names(text, city));
  // "Bad Hall" names that town, and not also "Hall".
  const whole = hits.find(
    ({ city }) => !hits.some((other) => other.city !== city && names(other.city, city)),
  );
  return whole?.place ?? places[0];
}

/** Gives each job's `location_id`, or null and a warning. */
export async function locate(
  target: Target,
  jobs: { where: Whereabouts; warnings: Problem[] }[],
): Promise<(Id | null)[]> {
  const byPostcode = new Map<string, Place[]>();
  for (const { where } of jobs) if (where.postcode !== null) byPostcode.set(where.postcode, []);
  if (byPostcode.size > 0) {
    const table = await target.table('locations');
    const places = await target.tx.rows<Place>(
      `SELECT id, zipcode, city FROM ${table.sql} WHERE zipcode IN (${list([...byPostcode.keys()])}) ORDER BY id`,
    );
    for (const place of places) byPostcode.get(String(place.zipcode).trim())?.push(place);
  }
  return jobs.map(({ where: { postcode, named }, warnings }) => {
    if (postcode === null) return null;
    const place = choosePlace(byPostcode.get(postcode)!, named);
    if (place) return place.id;
    const message = `${quoted(postcode)} is not in locations. Add it with \`landfall import locations\`, then run \`landfall replay\`.`;
    warnings.push({ field: 'jobs.location_id', cause: 'unknown-postcode', message });
    return null;
  });
}
