import { decoded, type RawRow } from '../mysql/raw-text.js';
import { idOf, type Row } from '../mysql/rows.js';
import type { Session } from '../mysql/session.js';
import { partitionKeyOf, sameIdentity } from '../engine/entries.js';
import { isPending, type Pipeline } from '../engine/pipeline.js';
import { listTables } from '../migrations/tables.js';
import type { ChangeEvent } from '../events/events.js';
import type { Destination, Publisher } from '../kafka/publisher.js';
import { topicOf } from '../kafka/settings.js';
import type { TableName } from '../mysql/catalog.js';

export interface WatchedTable extends TableName, Destination {
  pipeline?: Pipeline;
}

/** The tables that are published: those of pipelines, and every `t_*` in the deployment's databases. */
export class Watched {
  readonly #tables = new Map<string, Map<string, WatchedTable>>();

  constructor(
    private readonly prefix: string,
    ownDatabase: string,
    private readonly pipelines: Pipeline[],
  ) {
    for (const database of [ownDatabase, ...pipelines.map((pipeline) => pipeline.database)]) {
      this.#tables.set(database, new Map());
    }
  }

  find(database: string, table: string): WatchedTable | undefined {
    const tables = this.#tables.get(database);
    if (!tables || tables.has(table)) return tables?.get(table);
    const pipeline = this.pipelines.find((one) => one.database === database && one.table === table);
    if (!pipeline && !table.startsWith('t_')) return undefined;
    const topic = topicOf({ prefix: this.prefix }, { database, table });
    tables.set(table, { database, table, topic, schema: pipeline?.schema, pipeline });
    return tables.get(table);
  }

  /** Of a table that has been found before. */
  byTopic(topic: string): WatchedTable {
    return [...this.#tables.values()]
      .flatMap((tables) => [...tables.values()])
      .find((one) => one.topic === topic)!;
  }

  /** Those that exist now. */
  async list(session: Session): Promise<WatchedTable[]> {
    const found: WatchedTable[] = [];
    for (const database of this.#tables.keys()) {
      for (const table of await listTables(session, database))
        found.push(...[this.find(database, table) ?? []].flat());
    }
    return found;
  }

  /** Those whose name stands in a statement. */
  namedIn(sql: string, defaultDatabase: string): WatchedTable[] {
    const name = '(?:`([^`]+)`|([\\p{L}\\p{N}_$]+))';
    return [...sql.matchAll(new RegExp(`(?:${name}\\s*\\.\\s*)?${name}`, 'gu'))].flatMap(
      ([, quotedDatabase, database, quotedTable, table]) =>
        this.find(quotedDatabase ?? database ?? defaultDatabase, (quotedTable ?? table)!) ?? [],
    );
  }
}

/** A table with no pipeline follows the `status = 0` convention if it has that column. */
export function isWaiting({ pipeline }: WatchedTable, row: Row): boolean {
  return pipeline ? isPending(pipeline, row) : typeof row.status !== 'number' || row.status === 0;
}

/** Processors need the old row only to take it off the list of parked rows. */
function needsBefore({ pipeline }: WatchedTable, before: Row, row: Row): boolean {
  if (!pipeline || !isPending(pipeline, before)) return false;
  return idOf(before.id) !== idOf(row.id) || !sameIdentity(pipeline, before, row);
}

function keyOf({ pipeline }: WatchedTable, row: RawRow): string | null {
  if (!pipeline) return row.id?.toString() ?? null;
  // `complete` may read any column.
  return partitionKeyOf(pipeline, decoded(row, pipeline.complete ? undefined : pipeline.partitionBy));
}

export function publish(publisher: Publisher, table: WatchedTable, event: ChangeEvent<RawRow>): void {
  if (event.before && !needsBefore(table, event.before, decoded(event.row))) event.before = undefined;
  publisher.add(table, keyOf(table, event.row), event);
}

export function publishCopy(
  publisher: Publisher,
  table: WatchedTable,
  copy: Pick<ChangeEvent, 'row' | 'readAt' | 'oversizeBytes'>,
): void {
  const source = { database: table.database, table: table.table, file: null, position: null, gtid: null };
  publish(publisher, table, { op: 'snapshot', source, committedAt: null, ...copy });
}
