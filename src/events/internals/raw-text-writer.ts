// Lets every Avro union that has `string` take `RawText` too.
import { isUtf8 } from 'node:buffer';
import avro from 'avsc';
import { RawText } from '../../mysql/raw-text.js';

/** avsc's cursor. It counts on past the buffer's end, which is how an encoder learns what was missing. */
interface Tap {
  buf: Buffer;
  pos: number;
  writeLong(value: number): void;
}

interface Union {
  _bucketIndices: { string: number };
  _write: (this: Union, tap: Tap, value: unknown) => void;
}

const union = avro.types.UnwrappedUnionType.prototype as unknown as Union;
const { _write: writeUsually } = union;

union._write = function (tap, value) {
  if (!(value instanceof RawText)) return writeUsually.call(this, tap, value);
  const { bytes } = value;
  // MySQL stores surrogates, which strict Avro readers refuse.
  if (!isUtf8(bytes)) return writeUsually.call(this, tap, value.toString());
  tap.writeLong(this._bucketIndices.string);
  tap.writeLong(bytes.length);
  if (tap.pos + bytes.length <= tap.buf.length) tap.buf.set(bytes, tap.pos);
  tap.pos += bytes.length;
};
