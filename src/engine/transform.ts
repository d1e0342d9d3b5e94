import { inspect } from 'node:util';
import { formatCount } from '../common/text.js';
import { anyCase } from '../mysql/any-case.js';
import { idOf, type Row } from '../mysql/rows.js';
import type { Entry } from './batch.js';
import { MAX_ROW_BYTES } from './limits.js';
import type { Item, Notes, Pipeline, Problem } from './pipeline.js';

/** Parks the row that is being transformed or, thrown by a sink, the row of the batch that causes it. */
export class Rejection extends Error {
  constructor(readonly problem: Problem) {
    super(problem.message);
  }
}

/** Any JavaScript value, briefly, for a message. */
export function describe(value: unknown): string {
  return inspect(value, { depth: 1, maxArrayLength: 3, maxStringLength: 80, breakLength: Infinity }).slice(
    0,
    200,
  );
}

function problemOf(...parts: unknown[]): Problem {
  const [field, cause, message] = parts.map((part) => (typeof part === 'string' ? part : describe(part)));
  return { field: field!, cause: cause!, message: message! };
}

export type Transformed = Pick<Item, 'value' | 'warnings' | 'rejection' | 'skipped'>;

/** Runs the transform and checks its result. Whatever it throws or gives, this returns. */
export function runTransform<T extends Transformed>(
  pipeline: Pick<Pipeline, 'transform' | 'sink'>,
  row: Row,
  item: T,
): T {
  const notes: Notes = {
    warn: (field, cause, message) => void item.warnings.push(problemOf(field, cause, message)),
    reject(field, cause, message) {
      throw new Rejection(problemOf(field, cause, message));
    },
  };
  try {
    // A copy, because the row may still be parked or published as it was.
    const result = pipeline.transform(anyCase({ ...row }), notes);
    if (result === undefined)
      notes.reject(
        'row',
        'wrong-shape',
        'The transform returned nothing. Return its rows, or null to skip the row.',
      );
    if (typeof (result as Promise<unknown> | null)?.then === 'function') {
      // Unhandled, its failure would end the process.
      Promise.resolve(result).catch(() => undefined);
      notes.reject(
        'row',
        'wrong-shape',
        'The transform returned a Promise. It must not be async: return the rows themselves.',
      );
    }
    if (result === null) item.skipped = true;
    else item.value = pipeline.sink.check ? pipeline.sink.check(result, notes) : result;
  } catch (error) {
    const message = `The transform threw: ${error instanceof Error ? error.message : describe(error)}`;
    item.rejection =
      error instanceof Rejection ? error.problem : { field: 'row', cause: 'transform-failed', message };
  }
  return item;
}

function tooLarge(bytes: number, { state, candidate }: Pick<Entry, 'state' | 'candidate'>): Problem {
  const limit = candidate?.topicLimit;
  const message =
    state === 'gone' && (limit !== undefined || bytes <= MAX_ROW_BYTES)
      ? `The row has left staging, and its event of ${formatCount(bytes)} bytes was too large for the topic's ` +
        `max.message.bytes${limit === undefined ? '' : ` of ${formatCount(limit)}`}. Raise that, and write the row again.`
      : `The row takes ${formatCount(bytes)} bytes, and the limit is ${MAX_ROW_BYTES / 2 ** 20} MiB. Make it smaller.`;
  return { field: 'row', cause: 'too-large', message };
}

export function itemOf(pipeline: Pipeline, entry: Omit<Entry, 'version'> & Partial<Entry>): Item {
  const { id, row, state, version, oversizeBytes } = entry;
  const item: Item = { stagingId: id, version, value: undefined, warnings: [] };
  if (pipeline.mark.done === 'id' && state === 'done') item.link = idOf(row[pipeline.mark.column]);
  if (oversizeBytes === undefined) return runTransform(pipeline, row, item);
  return { ...item, rejection: tooLarge(oversizeBytes, entry) };
}
