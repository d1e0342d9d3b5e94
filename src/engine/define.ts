import type { Row } from '../mysql/rows.js';
import type { About, Mark, Notes, Pipeline, Sink } from './pipeline.js';

/** A pipeline for a staging table of your own. The table needs an integer primary key, `id`. */
export interface PipelineDefinition<Staged = Row, Clean = unknown> {
  /** Lower-case letters, digits and dashes. It names the consumer group, and appears in metrics. */
  name: string;
  table: string;
  /** Holds the staging table and the clean tables. By default, the database in `LANDFALL_MYSQL_URL`. */
  database?: string;
  /** By default, `status` goes from 0 to 1. */
  mark?: Mark;
  /** The columns that make two staging rows the same row. Of such rows, the later wins. */
  identity: (keyof Staged & string)[];
  /** Some of the identity's columns, best those of the parent. By default, all of them. */
  partitionBy?: (keyof Staged & string)[];
  /** Must be pure. Times, decimals, JSON and integers past 2^53 arrive as text. `null` skips the row. */
  transform(row: Staged, notes: Notes): NoInfer<Clean> | null;
  sink: Sink<Clean>;
  /** The clean row that each staging row is about, if `landfall forget` is to erase them together. */
  about?: About;
}

/** Checks a definition's types. Its values are checked with the settings. */
export function definePipeline<Staged = Row, Clean = unknown>(
  definition: PipelineDefinition<Staged, Clean>,
): PipelineDefinition {
  return definition as PipelineDefinition;
}

export function withDefaults(definition: PipelineDefinition, database: string): Pipeline {
  return {
    ...definition,
    database: definition.database ?? database,
    mark: definition.mark ?? { column: 'status', pending: 0, done: 1 },
    partitionBy: definition.partitionBy ?? definition.identity,
    reconcileIntervalMs: 300_000,
  };
}
