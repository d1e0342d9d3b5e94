import { messageOf } from '../../common/errors.js';
import type { TableName } from '../../mysql/catalog.js';
import type { Flaw } from './row-events.js';
import { ColumnError, readLayout, tableNameIn, type Layout } from './layout.js';
import type { Charsets } from './values/charsets.js';

/** A table whose rows follow, and the way to read them or the reason why there is none. */
export type MappedTable = TableName & ({ layout: Layout } | { layout?: undefined; flaw: Flaw });

const MAX_KEPT = 2000;

/** Every transaction describes its tables again, nearly always with the same bytes. */
export class TableMaps {
  readonly #known = new Map<string, MappedTable>();

  constructor(private readonly charsets: Charsets) {}

  read(body: Buffer): MappedTable {
    const bytes = body.toString('latin1');
    if (!this.#known.has(bytes)) {
      if (this.#known.size >= MAX_KEPT) this.#known.clear();
      // A copy, so that the labels do not hold on to all that arrived with the event.
      this.#known.set(bytes, this.#parse(Buffer.from(body)));
    }
    return this.#known.get(bytes)!;
  }

  #parse(body: Buffer): MappedTable {
    const name = tableNameIn(body);
    try {
      const layout = readLayout(body, this.charsets);
      if (layout) return { ...name, layout };
      // The table as it is now could name the columns wrongly.
      return { ...name, flaw: { reason: 'binlog_row_metadata was not FULL', bySetting: true } };
    } catch (cause) {
      const column = cause instanceof ColumnError ? cause.column : undefined;
      return { ...name, flaw: { reason: messageOf(cause), column } };
    }
  }
}
