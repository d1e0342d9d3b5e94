import type { Row } from '../mysql/rows.js';
import type { PipelineDefinition } from './define.js';
import type { Problem } from './pipeline.js';
import { runTransform, type Transformed } from './transform.js';

export interface TransformResult {
  /** What the sink would be given, by table. Null if the row is skipped or rejected. */
  rows: Record<string, unknown> | null;
  warnings: Problem[];
  /** Why the row would be parked. */
  rejection: Problem | null;
  skipped: boolean;
}

/**
 * Runs a pipeline's transform on one staging row, and checks the result's shape as the service would.
 * It needs no servers, so it cannot tell whether the values fit their columns: `landfall doctor` does that.
 */
export function testTransform(pipeline: PipelineDefinition, row: Row): TransformResult {
  const { value, warnings, rejection, skipped } = runTransform<Transformed>(pipeline, row, {
    value: null,
    warnings: [],
  });
  return {
    rows: value as TransformResult['rows'],
    warnings,
    rejection: rejection ?? null,
    skipped: skipped ?? false,
  };
}
