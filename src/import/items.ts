import { looseName } from './names.js';
import { barePostcode } from './postcodes.js';
import type { ItemFields } from './target.js';
import { isEmptyCell, type Spelling } from './values/cell.js';
import { dateText, readMoment } from './values/dates.js';
import { refuseRoundedId } from './values/numbers.js';

type Tree = Map<string, unknown>;

const PATH = /^[^\s/]+(\/[^\s/]+){1,60}$/;

function valueOf(node: unknown): unknown {
  if (!(node instanceof Map)) return node;
  const members = [...(node as Tree)].map(([key, child]) => [key, valueOf(child)] as const);
  if (members.length === 0 || !members.every(([key]) => /^\d+$/.test(key)))
    return Object.fromEntries(members);
  return members.sort(([a], [b]) => Number(a) - Number(b)).map(([, value]) => value);
}

/** Undoes Apify's CSV export, which writes `{"a": [{"b": 1}]}` as a column `a/0/b`. Empty cells are left out. */
export function unflatten(cells: [name: string, value: unknown][]): unknown {
  const root: Tree = new Map();
  const filled = cells.filter(([, value]) => typeof value !== 'string' || !isEmptyCell(value));
  // Shorter names first, so that a value in `a` is in place when `a/0` finds it in the way.
  for (const [name, value] of filled.sort(([a], [b]) => a.length - b.length)) {
    const path = PATH.test(name) ? name.split('/') : [name];
    let tree = root;
    while (path.length > 1) {
      if (!tree.has(path[0]!)) tree.set(path[0]!, new Map());
      const child = tree.get(path[0]!);
      if (!(child instanceof Map)) break;
      tree = child as Tree;
      path.shift();
    }
    tree.set(path.join('/'), value);
  }
  return valueOf(root);
}

/** The scraper's own spelling of a column that someone may have retyped as `Employment Type`. */
export function fieldNamed(name: string, { url, all }: ItemFields): string | undefined {
  const fields = [url, ...all].flatMap((path) => [path, path.split('.')[0]!]);
  return fields.includes(name) ? name : fields.find((field) => looseName(field) === looseName(name));
}

// What a spreadsheet makes of a date, and the pipeline would misread or not read.
const RESPELT_DATE =
  /^(\d\d?[-/]\d\d?[-/]\d\d|\d{4}\/\d|\d\d?\.\d\d?\.\d\d\b|[2-9]\d{4}([.,]\d+)?$|\d\d?[- ]\p{L}{3}[- ]\d\d)/u;

/** Gives the function that turns a CSV row back into the item that it was exported from. */
export function itemReader(fields: ItemFields, spelling: Spelling): (cells: [string, unknown][]) => unknown {
  const names = new Map<string, string>();
  const nameOf = (name: string, header: string[]): string => {
    const [first = '', ...rest] = name.split('/');
    const renamed = [fieldNamed(first, fields) ?? first, ...rest].join('/');
    return header.includes(renamed) ? name : renamed;
  };
  const unformatted = (path: string, cell: string): string | undefined => {
    if (path === fields.postcode) return barePostcode(cell);
    return path === fields.date && RESPELT_DATE.test(cell)
      ? dateText(readMoment(cell, spelling.dates))
      : undefined;
  };
  return (cells) =>
    unflatten(
      cells.map(([column, value]) => {
        if (!names.has(column))
          names.set(
            column,
            nameOf(
              column,
              cells.map(([name]) => name),
            ),
          );
        const name = names.get(column)!;
        const cell = String(value).trim();
        refuseRoundedId(cell);
        return [name, unformatted(name.replaceAll('/', '.'), cell) ?? value];
      }),
    );
}
