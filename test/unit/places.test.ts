import { describe, expect, it } from 'vitest';
import { choosePlace } from '../../src/processors/jobs/places/choose.js';
import { PlaceIndex } from '../../src/processors/jobs/places/place-index.js';
import { hasRealData, realRows } from '../support/real-data.js';

function chooser(list: Record<string, any>[]) {
  const rows: any[] = list.map((row, index) => ({ id: index + 1, ...row }));
  const index = new PlaceIndex(rows);
  return (postcode: string | null, named: string | null) => {
    const { place, doubts } = choosePlace(index, { postcode, named });
    return { row: place && rows[Number(place.id) - 1], causes: doubts.map(({ cause }) => cause) };
  };
}

// Made up, in the shapes that real lists have. The wrong answer always has the lower id.
const choose = chooser(
  `1990|Niederösterreich|Randdorf|Randdorf
   2990|Niederösterreich|Randdorf|Randdorf
   1990|Wien|Wien, Neuviertel|Gemeindebezirk Neuviertel
   1030|Wien|Wien, Langstraße|Gemeindebezirk Langstrasse
   1010|Wien|Wien, Innere Stadt|Gemeindebezirk Innere Stadt
   4991|Oberösterreich|Hinterbichl|Fernkirchen
   4991|Oberösterreich|Moosleiten|Bad Quell am Fluss
   4991|Oberösterreich|Quell|Fernkirchen
   4992|Oberösterreich|Erlhof|Bad Quell am Fluss
   4992|Oberösterreich|Bad Quell am Fluss|Bad Quell am Fluss
   9991|Kärnten|Linz|Seeberg
   4999|Oberösterreich|Linz|Linz
   4998|Oberösterreich|Linz|Linz
   3991|Niederösterreich|Zweihausen|Zweihausen
   6991|Vorarlberg|Zweihausen|Zweihausen
   3992|Niederösterreich|Erlach|St. Jörg an der Ache
   3993|Niederösterreich|St. Jörg|St. Jörg an der Ache
   3994|Niederösterreich|Erlach|Baden
   3994|Niederösterreich|Baden|Baden
   5991|Salzburg|Salzburg|Salzburg
   5991|Salzburg|Vorort|Vorort-Nebenau
   7991|Burgenland|Zweiname / Dvaimena|Zweiname
   6992|Tirol|Almdorf|Almdorf
   6993|Tirol|Innsbruck|Innsbruck`
    .split('\n')
    .map((line) => line.trim().split('|'))
    .map(([zipcode, location, city, municipality]) => ({ zipcode, location, city, municipality })),
);

it.each([
  ['1990', null, '1990 Wien, Neuviertel', 'guessed-place'],
  ['1990', 'Wien', '1990 Wien, Neuviertel', ''],
  ['1990', 'Randdorf bei Wien', '1990 Randdorf', ''],
  ['1990', '1990, Niederösterreich', '1990 Randdorf', ''],
  ['1990', 'NÖ', '1990 Randdorf', ''],
  ['4991', 'Bad Quell am Fluss', '4991 Moosleiten', ''],
  ['4991', 'Hauptstraße 5 in bad quell', '4991 Moosleiten', ''],
  ['4991', 'Quell', '4991 Quell', ''],
  ['4992', null, '4992 Bad Quell am Fluss', ''],
  ['4992', 'Bad Quell am Fluss, Erlhof', '4992 Erlhof', ''],
  ['4992', 'Linz', '4992 Bad Quell am Fluss', 'guessed-place'],
  ['5991', 'Vorort, Salzburg', '5991 Vorort', ''],
  ['4997', 'Linz', '4998 Linz', 'unknown-postcode'],
  ['4997', null, null, 'unknown-postcode'],
  [null, '1030 Wien', '1030 Wien, Langstraße', ''],
  [null, 'A-4999 Linz', '4999 Linz', ''],
  [null, 'Wien 3', '1030 Wien, Langstraße', ''],
  [null, '3. Bezirk, Wien', '1030 Wien, Langstraße', ''],
  [null, 'Wien-Neuviertel', '1990 Wien, Neuviertel', ''],
  [null, 'Wien 3. Wien 1', '1030 Wien, Langstraße', 'guessed-place'],
  [null, 'Linz', '4998 Linz', ''],
  [null, 'LINZ, Österreich', '4998 Linz', ''],
  [null, 'Randdorf', '2990 Randdorf', ''],
  [null, 'Sankt Joerg a.d. Ache', '3993 St. Jörg', ''],
  [null, 'St. Jo\u0308rg/Ache', '3993 St. Jörg', ''],
  [null, 'Bad Quell', '4992 Bad Quell am Fluss', ''],
  [null, 'Dvaimena', '7991 Zweiname / Dvaimena', ''],
  [null, 'Moosleiten', '4991 Moosleiten', ''],
  [null, 'Erlach', '3992 Erlach', 'guessed-place'],
  [null, 'Erlach, Baden', '3994 Erlach', ''],
  [null, 'Zweihausen', null, 'ambiguous-place'],
  [null, 'Zweihausen (Vorarlberg)', '6991 Zweihausen', ''],
  [null, 'Wien', '1010 Wien, Innere Stadt', 'state-only'],
  [null, 'Vienna, Austria', '1010 Wien, Innere Stadt', 'state-only'],
  [null, 'Wien Nord', '1010 Wien, Innere Stadt', 'state-only'],
  [null, 'Tirol', '6993 Innsbruck', 'state-only'],
  [null, 'Tirol, Almdorf', '6992 Almdorf', ''],
  [null, 'Salzburg', '5991 Salzburg', ''],
  [null, 'Linz. Wien', '4998 Linz', 'guessed-place'],
  [null, 'Linz. Kärnten', '4998 Linz', 'guessed-place'],
  [null, 'Wien. Linz', '1010 Wien, Innere Stadt', 'guessed-place,state-only'],
  [null, 'südlich von Wien', null, 'unknown-place'],
  [null, 'Wien Umgebung', null, 'unknown-place'],
  [null, 'Baden-Württemberg', null, 'unknown-place'],
  [null, 'Baden, Schweiz', null, 'unknown-place'],
  [null, 'CH-4999 Irgendwo', null, 'unknown-place'],
  [null, null, null, ''],
])('places %j and %j in %j, with the warnings %j', (postcode, named, place, causes) => {
  const { row, causes: given } = choose(postcode, named);
  expect([row ? `${row.zipcode} ${row.city}` : null, given.join()]).toEqual([place, causes]);
});

it('prefers a row that stands for the whole state to its capital', () => {
  const withStateRow = chooser([
    { zipcode: '6993', location: 'Tirol', city: 'Innsbruck', municipality: 'Innsbruck' },
    { zipcode: '6', location: 'Tirol', city: null, municipality: null },
  ]);
  expect(withStateRow(null, 'Tirol')).toMatchObject({ row: { id: 2 }, causes: [] });
});

it('does with a list that has only postcodes and cities', () => {
  const bare = chooser(['Adlwang', 'Hall', 'Bad Hall'].map((city) => ({ zipcode: '4540', city })));
  expect(bare('4540', '4540 bad hall, Oberösterreich')).toMatchObject({ row: { id: 3 }, causes: [] });
  expect(bare(null, 'Hall')).toMatchObject({ row: { id: 2 }, causes: [] });
  expect(bare('4540', 'Hallein')).toMatchObject({ causes: ['guessed-place'] });
});

// The list is GeoNames' (geonames.org, CC BY 4.0). The expected places are model-labelled.
describe.skipIf(!hasRealData)('with the real postcode list', () => {
  const list = hasRealData ? realRows('locations') : [];
  const real = chooser(list);

  it.each([
    ['1210', null, 'Gemeindebezirk Floridsdorf'],
    ['5282', 'Braunau am Inn', 'Braunau am Inn'],
    ['4053', 'Ansfelden', 'Ansfelden'],
    [null, '1110 Wien', 'Gemeindebezirk Simmering'],
    [null, 'Linz', 'Linz'],
    [null, 'Klagenfurt', 'Klagenfurt am Wörthersee'],
    [null, 'Gmünd', undefined],
  ])('places %j and %j in %j', (postcode, named, municipality) => {
    expect(real(postcode, named).row?.municipality).toBe(municipality);
  });

  it("never takes a municipality's name for another municipality in silence", () => {
    const municipalities = new Map(list.map((row) => [row.location + row.municipality, row]));
    const wrong = [...municipalities.values()].filter(({ location, municipality }) => {
      const { row, causes } = real(null, municipality);
      return causes.length === 0 && (row.municipality !== municipality || row.location !== location);
    });
    expect(wrong).toEqual([]);
  });

  it('places the real listings as the docs count them', () => {
    const counts = { right: 0, stateOnly: 0, guessed: 0, missing: 0, wrong: 0 };
    for (const { data_payload } of realRows('scrape_cache')) {
      const { url_location: postcode, locations: named } = data_payload;
      const { row, causes } = real(postcode, named);
      const text = named
        ?.replace('St.', 'Sankt')
        .replace(/^Wien (\d+)$/, (_: string, n: string) => `${1000 + 10 * Number(n)}`);
      const says = (name: string) => text.includes(name.replace('St.', 'Sankt'));
      if (!row) counts.missing++;
      else if (causes.includes('guessed-place')) counts.guessed++;
      else if (causes.includes('state-only')) counts.stateOnly++;
      else if (says(row.municipality) || says(row.city) || (row.location === 'Wien' && says(row.zipcode)))
        counts.right++;
      else counts.wrong++;
    }
    expect(counts).toEqual({ right: 364, stateOnly: 557, guessed: 83, missing: 19, wrong: 0 });
  });
});
