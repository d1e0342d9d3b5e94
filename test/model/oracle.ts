// What the clean table must come to hold. It uses none of Landfall's code.

export interface Staged {
  id: number;
  product: number;
  /** Each version has a price of its own, so a price tells which version a clean row holds. */
  price: number;
  /** Neither the binlog nor a sweep has shown this version yet. */
  unseen: boolean;
}

export class Oracle {
  rows: Staged[] = [];
  #truncations = 0;
  #lastId = 0;
  #versions = 0;
  /** By price: the later staging row ranks higher, and of one row its later edit. */
  readonly #ranks = new Map<number, number>();
  readonly #newest = new Map<number, number>();

  /** The table's CHECK refuses a price that ends in .5. */
  #write(row: Staged, refused: boolean, unseen: boolean) {
    Object.assign(row, { price: ++this.#versions + (refused ? 0.5 : 0), unseen });
    this.#ranks.set(row.price, this.#truncations * 1e8 + row.id * 1e4 + this.#versions);
    if (this.rank(row.price) > this.rank(this.#newest.get(row.product)))
      this.#newest.set(row.product, row.price);
    return row;
  }

  insert(product: number, refused: boolean, unseen: boolean) {
    this.rows.push({ id: ++this.#lastId, product, price: 0, unseen });
    return this.#write(this.rows.at(-1)!, refused, unseen);
  }

  edit(row: Staged, refused: boolean, unseen: boolean) {
    return this.#write(row, refused, unseen);
  }

  truncate() {
    [this.rows, this.#lastId] = [[], 0];
    this.#truncations++;
  }

  rank(price: number | undefined) {
    return this.#ranks.get(price!) ?? -1;
  }

  /** By product, the price of its newest version. */
  get expected() {
    return Object.fromEntries(this.#newest);
  }
}
