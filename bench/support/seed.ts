// Rows are generated once, the same on every run, and copied inside MySQL from then on.
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Connection } from 'mysql2/promise';
import { packageFile } from '../../src/common/package-file.js';

/** One crawl: 500 categories of 100 ranks. More rows are later crawls of the same categories. */
export const CRAWL_ROWS = 50_000;
export const RANKS = 100;

const JAPANESE = (
  '送料無料 ワイヤレス イヤホン 国産 ギフト 大容量 軽量 防水 折りたたみ ステンレス 日本製 収納 レディース メンズ ' +
  'おしゃれ 北海道産 詰め合わせ 急速充電 バッグ パック 敬老の日 保温 静音 高画質 まとめ買い 【公式】 2026年モデル'
).split(' ');
const GERMAN = (
  'Kühlbox Edelstahl Größe höhenverstellbar Zubehör Küchenwaage spülmaschinenfest Bürostuhl für Damen Herren ' +
  'kabellos Kopfhörer wasserdicht Geschenkset Ladegerät faltbar Qualität weiß grün 3er-Pack Außenbereich Rucksack'
).split(' ');
const WORK = (
  'Wir suchen ab sofort Verstärkung für unser Team mit abgeschlossener Ausbildung Berufserfahrung selbständige ' +
  'Arbeitsweise Führerschein Überzahlung möglich flexible Arbeitszeiten Weiterbildung Kundenbetreuung Aufgaben'
).split(' ');
const TRADES = ['Buchhalter/in', 'Köchin/Koch', 'Elektrotechniker/in', 'Verkäufer/in', 'Pflegeassistent/in'];
const STATES = ['Wien', 'Niederösterreich', 'Kärnten', 'Tirol', 'Steiermark', 'Salzburg'];
const POSTCODES = 2000;

let state = 1;
/** Park and Miller's generator: a whole number below the bound. */
const below = (bound: number) => (state = (state * 48_271) % 2_147_483_647) % bound;
const pick = (choices: string[]) => choices[below(choices.length)]!;
const words = (choices: string[], count: number) =>
  Array.from({ length: count }, () => pick(choices)).join(' ');
const code = (length: number) => Array.from({ length }, () => below(36).toString(36).toUpperCase()).join('');
const time = (seconds: number) => new Date(Date.UTC(2026, 0, 1, 0, 0, seconds)).toISOString().slice(0, 19);

function* rankings() {
  for (let category = 0; category < CRAWL_ROWS / RANKS; category++) {
    const mall = 1 + (category % 3);
    const vocabulary = mall === 3 ? GERMAN : JAPANESE;
    const [categoryId, categoryName] = [`${100 + below(900)}${1000 + category}`, words(vocabulary, 2)];
    for (let rank = 1; rank <= RANKS; rank++) {
      const [product, shop] = [`B0${code(8)}`, `shop-${below(5000)}`];
      yield {
        id: category * RANKS + rank,
        product_id: product,
        mall_id: mall,
        title: words(vocabulary, (mall === 3 ? 24 : 22) + below(12)),
        price: mall === 3 ? (199 + below(50_000)) / 100 : 100 + below(90_000),
        image: `https://images.mall${mall}.example/${shop}/cabinet/${code(16)}._SL500_.jpg`,
        shop_url: `https://www.mall${mall}.example/${shop}/`,
        shop_name: `${words(vocabulary, 2)} ${shop}`,
        product_url: `https://item.mall${mall}.example/${shop}/${product}/?ref=ranking_${rank}`,
        category_id: categoryId,
        category_name: categoryName,
        ranking: rank,
        crawl_created_at: time(3 * category),
      };
    }
  }
}

/** One postcode in four is shared by two places. */
function* locations() {
  for (let index = 0; index < POSTCODES * 1.25; index++) {
    const city = `${index < POSTCODES ? 'Mühldorf' : 'Großau'} ${index}`;
    const zipcode = `${1000 + 4 * (index % POSTCODES)}`;
    yield { zipcode, location: STATES[index % STATES.length], city, municipality: city };
  }
}

function* jobs(count: number) {
  const places = [...locations()];
  for (let id = 1; id <= count; id++) {
    const url = `https://jobs.ams.at/public/emps/jobs/${10_000 + below(90_000)}${id.toString().padStart(6, '0')}`;
    const { zipcode, city } = places[below(places.length)]!;
    const payload = {
      url,
      employment_type: `${pick(TRADES)} (m/w/d) ${words(WORK, 3)}`,
      company: `Müller & Söhne ${below(Math.ceil(count / 6))} GmbH`,
      url_location: `${zipcode}, ${city}`,
      inserted_updated: `${10 + below(19)}.0${1 + below(9)}.2026`,
      contract_type: pick(['ArbeiterInnen/Angestellte', 'Lehrstelle', 'Saisonstelle']),
      locations: city,
      salary: `${2 + below(3)}.${100 + below(900)},00 EUR brutto pro Monat`,
      education: pick(['Lehre/Lehre mit Meisterprüfung', 'Matura', 'Universität/Fachhochschule']),
      description: words(WORK, 90 + below(30)),
    };
    yield { id, url, data_payload: JSON.stringify(payload), scraped_at: time(id) };
  }
}

export async function createSeed(admin: Connection, jobRows: number) {
  const name = `lf_seed_${randomBytes(4).toString('hex')}`;
  const load = async (table: string, rows: Record<string, unknown>[]) => {
    // The real table's columns, with no index but the primary key.
    const definition = readFileSync(packageFile(`schemas/sql/tables/${table}.sql`), 'utf8');
    await admin.query(definition.replace(/,\s*(FOREIGN )?KEY [^,\n]*| UNIQUE/g, ''));
    for (let at = 0; at < rows.length; at += 2000) {
      const values = rows.slice(at, at + 2000).map((row) => Object.values(row));
      await admin.query('INSERT INTO ?? (??) VALUES ?', [table, Object.keys(rows[0]!), values]);
    }
  };
  for (const sql of ["SET sql_log_bin = 0, time_zone = '+00:00'", `CREATE DATABASE ${name}`, `USE ${name}`])
    await admin.query(sql);
  await load('t_category_rankings', [...rankings()]);
  await load('locations', [...locations()]);
  await load('scrape_cache', [...jobs(jobRows)]);
  const [[sizes]] = await admin.query<any[]>(
    `SELECT (SELECT ROUND(AVG(LENGTH(CONCAT(id, product_id, mall_id, title, price, image, shop_url, shop_name,
               product_url, category_id, category_name, ranking, crawl_created_at)))) FROM t_category_rankings) AS ranking,
            (SELECT ROUND(AVG(LENGTH(data_payload))) FROM scrape_cache) AS job`,
  );
  return {
    name,
    description:
      `category rankings of ${sizes.ranking} bytes on average, ${RANKS} ranks a transaction, ` +
      `${CRAWL_ROWS / RANKS} categories a crawl; job payloads of ${sizes.job} bytes; the tables of \`landfall migrate\``,
    [Symbol.asyncDispose]: async () => void (await admin.query(`DROP DATABASE ${name}`)),
  };
}
