import { decompress, Decompress } from 'fzstd';
import { Cursor } from './cursor.js';
import { eventOf, HEADER_BYTES, lengthOf, type BinlogEvent } from './event.js';

const FIELD = { END: 0, ALGORITHM: 2, UNCOMPRESSED_SIZE: 3 };
const [ZSTD, NONE] = [0, 255];
/** Setting up a stream costs far more than a small transaction does. A larger one is never held whole. */
const WHOLE_BYTES = 4 * 2 ** 20;
const SLICE_BYTES = 2048;

function* uncompressed(body: Buffer): Generator<Uint8Array, void, void> {
  const cursor = new Cursor(body);
  const fields = new Map<number, Buffer>();
  for (let field; (field = cursor.packed()) !== FIELD.END;) fields.set(field, cursor.counted());
  const numberIn = (field: number): number => new Cursor(fields.get(field)!).packed();
  const [algorithm, payload] = [numberIn(FIELD.ALGORITHM), cursor.bytes()];
  if (algorithm === NONE) return yield payload;
  if (algorithm !== ZSTD) throw new Error(`compression algorithm ${algorithm} is unknown`);
  const size = numberIn(FIELD.UNCOMPRESSED_SIZE);
  if (size <= WHOLE_BYTES) return yield decompress(payload, new Uint8Array(size));
  const blocks: Uint8Array[] = [];
  const stream = new Decompress((block) => blocks.push(block));
  for (let at = 0; at < payload.length; at += SLICE_BYTES) {
    stream.push(payload.subarray(at, at + SLICE_BYTES), at + SLICE_BYTES >= payload.length);
    yield* blocks.splice(0);
  }
}

/** The events of a compressed transaction. They have no checksums, and no positions of their own. */
export function* eventsInside({ body, nextPosition }: BinlogEvent): Generator<BinlogEvent> {
  let blocks: Uint8Array[] = [];
  let [held, needed] = [0, HEADER_BYTES];
  for (const block of uncompressed(body)) {
    blocks.push(block);
    if ((held += block.length) < needed) continue;
    const bytes = Buffer.concat(blocks);
    let at = 0;
    for (; ; at += needed) {
      needed = held - at < HEADER_BYTES ? HEADER_BYTES : Math.max(HEADER_BYTES, lengthOf(bytes, at));
      if (held - at < needed) break;
      yield { ...eventOf(bytes.subarray(at, at + needed), 0), nextPosition };
    }
    [blocks, held] = [[bytes.subarray(at)], held - at];
  }
  if (held > 0) throw new Error('the compressed transaction is cut short');
}
