/** Answers for the names that a row lacks as spelt, so that the right spelling costs nothing. */
const OTHER_SPELLINGS = new Proxy(
  {},
  {
    get(plain, name, row: Record<string, unknown>): unknown {
      if (typeof name === 'symbol' || name in plain) return Reflect.get(plain, name, row);
      const lower = name.toLowerCase();
      const spelt = Object.keys(row).find((column) => column.toLowerCase() === lower);
      return spelt === undefined ? undefined : row[spelt];
    },
    getPrototypeOf: () => Object.prototype,
  },
);

/**
 * MySQL ignores case in column names. This makes a row do the same, in place: `row.title` finds `Title`.
 * A copy made with `{ ...row }` has only the table's own spellings.
 */
export function anyCase<R extends object>(row: R): R {
  return Object.setPrototypeOf(row, OTHER_SPELLINGS) as R;
}
