import { idOf, shortestFloat } from '../../../mysql/rows.js';
import { readBytes, type Charsets, type ReadValue } from './charsets.js';
import { decimalBytes, readDecimal } from './decimal.js';
import { readJson } from './json.js';
import { datetimeReader, fractionBytes, readDate, readTime, timestampReader } from './times.js';
import { TYPE } from './types.js';

/** A column as the binlog describes it. */
export interface ColumnType {
  type: number;
  /** One or two bytes, whose meaning depends on the type. */
  metadata: number;
  unsigned?: boolean;
  collation?: number;
  /** Of an ENUM or a SET, in the column's character set. */
  labels?: Buffer[];
}

/** A value has a fixed size, or follows its length. Either way one that cannot be read can be stepped over. */
export interface ColumnReader {
  size: number;
  lengthBytes: number;
  read: ReadValue;
}

const fixed = (size: number, read: ReadValue): ColumnReader => ({ size, lengthBytes: 0, read });
const counted = (lengthBytes: number, read: ReadValue): ColumnReader => ({ size: 0, lengthBytes, read });

function integer(size: number, unsigned = false): ColumnReader {
  if (size < 8)
    return fixed(size, (bytes, at) => (unsigned ? bytes.readUIntLE(at, size) : bytes.readIntLE(at, size)));
  return fixed(8, (bytes, at) => {
    const value =
      (unsigned ? bytes.readUInt32LE(at + 4) : bytes.readInt32LE(at + 4)) * 2 ** 32 + bytes.readUInt32LE(at);
    if (Number.isSafeInteger(value)) return value;
    return idOf(unsigned ? bytes.readBigUInt64LE(at) : bytes.readBigInt64LE(at));
  });
}

/** The binlog leaves out the padding of CHAR and BINARY. SELECT does so only for CHAR. */
function padded(length: number, read: ReadValue): ReadValue {
  return read === readBytes ? (bytes, at, end) => Buffer.concat([bytes.subarray(at, end)], length) : read;
}

/** The labels that a value names, with commas between them. 0 is the empty value that an invalid one becomes. */
function labelled({ type, metadata: size, labels = [] }: ColumnType, read: ReadValue): ColumnReader {
  const chosen = (bytes: Buffer, at: number): Buffer[] => {
    if (type === TYPE.SET) return labels.filter((_, bit) => bytes[at + (bit >> 3)]! & (1 << (bit & 7)));
    const index = bytes.readUIntLE(at, size);
    return labels.slice(index === 0 ? labels.length : index - 1, index);
  };
  return fixed(size, (bytes, at) => {
    // SELECT puts no comma after an empty label at the start.
    const parts = chosen(bytes, at).filter((label, index) => index > 0 || label.length > 0);
    if (read !== readBytes) return parts.map((label) => String(read(label, 0, label.length))).join();
    return Buffer.from(parts.map((label) => label.toString('latin1')).join(), 'latin1');
  });
}

export function readerOf(column: ColumnType, charsets: Pick<Charsets, 'readerOf'>): ColumnReader {
  const { type, metadata, unsigned } = column;
  const [low, high] = [metadata & 0xff, metadata >> 8];
  const text = (): ReadValue => charsets.readerOf(column.collation!);
  switch (type) {
    case TYPE.TINY:
      return integer(1, unsigned);
    case TYPE.SHORT:
      return integer(2, unsigned);
    case TYPE.INT24:
      return integer(3, unsigned);
    case TYPE.LONG:
      return integer(4, unsigned);
    case TYPE.LONGLONG:
      return integer(8, unsigned);
    case TYPE.FLOAT:
      return fixed(4, (bytes, at) => shortestFloat(bytes.readFloatLE(at)));
    case TYPE.DOUBLE:
      return fixed(8, (bytes, at) => bytes.readDoubleLE(at));
    case TYPE.DECIMAL:
      return fixed(decimalBytes(low, high), (bytes, at) => readDecimal(bytes, at, low, high));
    case TYPE.BIT:
      return fixed(high + Math.sign(low), readBytes);
    case TYPE.YEAR:
      return fixed(1, (bytes, at) => (bytes[at] === 0 ? 0 : 1900 + bytes[at]!));
    case TYPE.DATE:
      return fixed(3, readDate);
    case TYPE.TIME2:
      return fixed(3 + fractionBytes(metadata), (bytes, at) => readTime(bytes, at, metadata));
    case TYPE.TIMESTAMP2:
      return fixed(4 + fractionBytes(metadata), timestampReader(metadata));
    case TYPE.DATETIME2:
      return fixed(5 + fractionBytes(metadata), datetimeReader(metadata));
    case TYPE.STRING:
      return counted(metadata > 255 ? 2 : 1, padded(metadata, text()));
    case TYPE.VARCHAR:
      return counted(metadata > 255 ? 2 : 1, text());
    case TYPE.BLOB:
      return counted(metadata, text());
    case TYPE.ENUM:
    case TYPE.SET:
      return labelled(column, text());
    case TYPE.JSON:
      return counted(metadata, readJson);
    case TYPE.GEOMETRY:
    case TYPE.VECTOR:
      return counted(metadata, readBytes);
    default:
      throw new Error(`column type ${type} is unknown`);
  }
}
