import { compareIds, type Id } from '../../../mysql/rows.js';
import { cityNames, districtName, shortName, STATES, words } from './words.js';

/** A row of `locations`. Its `location` is the state. */
export interface PlaceRow {
  id: Id;
  zipcode: string | number | null;
  location: string | null;
  city: string | null;
  municipality: string | null;
}

export interface Municipality {
  /** Its full name and its short one, as `words` spells them. */
  names: string[];
  state: string;
  places: Place[];
}

export interface Place {
  id: Id;
  postcode: string;
  /** For messages. */
  label: string;
  names: string[];
  municipality: Municipality;
  /** 2 if it has its municipality's name, 1 if it has a part of that name, and 0 for a hamlet. */
  town: number;
}

/** What a name can mean. */
export interface Meaning {
  /** The places of its most likely kind: `Linz` is the city, and not the hamlet in Kärnten. */
  likely: Place[];
  kind: 'municipality' | 'state' | 'hamlet';
  /** Whether the name fits the place in any sense. */
  fits(place: Place): boolean;
}

function add<Key>(index: Map<Key, Place[]>, key: Key, place: Place): void {
  if (key === '') return;
  if (!index.get(key)?.push(place)) index.set(key, [place]);
}

/** Remembers its answers, since a list repeats most names many times. */
function remembered<T>(compute: (text: string) => T): (text: string) => T {
  const known = new Map<string, T>();
  return (text) => known.get(text) ?? known.set(text, compute(text)).get(text)!;
}

/** `Wals` and `Siezenheim` for `Wals-Siezenheim`, `Gmünd` for `Gmünd in Kärnten`. */
const stemsOf = (name: string): string[] => [name, ...name.split('-')].map(shortName);

export const municipalitiesOf = (places: Place[]): Municipality[] => [
  ...new Set(places.map(({ municipality }) => municipality)),
];

/** The postcode list, by postcode and by every name in it. Each list of places is in the order of their ids. */
export class PlaceIndex {
  readonly #byPostcode = new Map<string, Place[]>();
  readonly #byState = new Map<string, Place[]>();
  readonly #byMunicipality = new Map<string, Place[]>();
  readonly #byShortName = new Map<string, Place[]>();
  readonly #byCity = new Map<string, Place[]>();
  readonly isEmpty: boolean;

  constructor(rows: PlaceRow[]) {
    this.isEmpty = rows.length === 0;
    const municipalities = new Map<string, Municipality>();
    const stateNamesOf = remembered(
      (state) => STATES.find(({ names }) => names.includes(words(state)))?.names ?? [words(state)],
    );
    const spell = remembered((name) => ({
      names: cityNames(name),
      district: districtName(name),
      stems: stemsOf(name),
    }));
    for (const row of rows.toSorted((a, b) => compareIds(a.id, b.id))) {
      const city = row.city?.trim() ?? '';
      // In a list without municipalities, each place is its own.
      const name = row.municipality?.trim() || city;
      const [own, its, stateNames] = [spell(city), spell(name), stateNamesOf(row.location ?? '')];
      const [state, full, short] = [stateNames[0]!, its.names[0]!, its.stems[0]!];
      const names = [...own.names, own.district].filter(Boolean);
      const key = `${state}/${full}`;
      if (!municipalities.has(key)) municipalities.set(key, { names: [full, short], state, places: [] });
      const municipality = municipalities.get(key)!;
      const postcode = String(row.zipcode ?? '').trim();
      const place: Place = {
        id: row.id,
        postcode,
        label: `${postcode} ${city || name || (row.location ?? '')}`.trim(),
        names,
        municipality,
        town: names.includes(full) ? 2 : Number(its.stems.includes(own.stems[1]!)),
      };
      municipality.places.push(place);
      add(this.#byPostcode, postcode, place);
      for (const stateName of stateNames) add(this.#byState, stateName, place);
      const townNames = place.town > 0 ? own.names : [];
      for (const one of new Set([full, ...townNames])) add(this.#byMunicipality, one, place);
      add(this.#byShortName, short, place);
      for (const one of place.names) add(this.#byCity, one, place);
    }
  }

  at(postcode: string): Place[] {
    return this.#byPostcode.get(postcode) ?? [];
  }

  isState(name: string): boolean {
    return this.#byState.has(name);
  }

  meaningOf(name: string): Meaning | undefined {
    const [named, state, short, cities] = [
      this.#byMunicipality,
      this.#byState,
      this.#byShortName,
      this.#byCity,
    ].map((index) => index.get(name));
    const fits = (place: Place): boolean =>
      place.municipality.state === state?.[0]!.municipality.state ||
      [...place.names, ...place.municipality.names].includes(name);
    if (named) return { likely: named, kind: 'municipality', fits };
    if (state) return { likely: state, kind: 'state', fits };
    if (short) return { likely: short, kind: 'municipality', fits };
    return cities && { likely: cities, kind: 'hamlet', fits };
  }

  /** What stands for a whole state: a row that names nothing but the state, or else its capital. */
  seatOf(state: string): Place[] {
    const places = this.#byState.get(state)!;
    const capital = STATES.find(({ names }) => names[0] === state)?.capital;
    const named = (name?: string): Place[] =>
      places.filter(({ municipality }) => municipality.names.includes(name!));
    return [named(''), named(capital)].find((found) => found.length > 0) ?? places;
  }
}
