// Reads inserted rows, which are nearly all that is captured. The common types take a short cut past zongji.
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { RawText, type RawRow, type RawValue } from '../../../mysql/raw-text.js';

interface Column {
  name: string;
  type: number;
  charset: string | null;
  metadata?: { max_length?: number; length_size?: number; decimals?: number };
}

interface TableMap {
  columns: Column[];
  columnSchemas: unknown[];
}

interface Parser {
  packet: { buffer: Buffer; offset: number };
}

/** What we use of the insides of zongji's event. */
interface Inserts {
  _zongji: object;
  tableId: number;
  tableMap: Record<number, TableMap>;
  columns_present_bitmap: Buffer;
  _fetchOneRow: (this: Inserts, parser: Parser) => RawRow;
}

type ReadValue = (parser: Parser) => RawValue;

const require = createRequire(import.meta.url);
const lib = join(dirname(require.resolve('@vlasky/zongji')), 'lib');
const { WriteRows } = require(join(lib, 'rows_event.js')) as { WriteRows: { prototype: Inserts } };
const { MysqlTypes: TYPE, readMysqlValue } = require(join(lib, 'common.js')) as {
  MysqlTypes: Record<'FLOAT' | 'VARCHAR' | 'STRING' | 'BLOB' | 'TIMESTAMP2' | 'DATETIME2', number>;
  readMysqlValue: (
    parser: Parser,
    column: Column,
    schema: unknown,
    table: TableMap,
    zongji: object,
  ) => RawValue;
};

function text(lengthBytes: number): ReadValue {
  return ({ packet }) => {
    const { buffer, offset } = packet;
    const length = buffer.readUIntLE(offset, lengthBytes);
    packet.offset += lengthBytes + length;
    return new RawText(new Uint8Array(buffer.buffer, buffer.byteOffset + offset + lengthBytes, length));
  };
}

const float: ReadValue = ({ packet }) => packet.buffer.readFloatLE((packet.offset += 4) - 4);

/** The rows of one statement mostly share their times, which are slow to spell. */
function repeating(size: number, read: ReadValue): ReadValue {
  let [bits, value]: [number, RawValue] = [-1, null];
  return (parser) => {
    const next = parser.packet.buffer.readUIntBE(parser.packet.offset, size);
    if (next === bits) parser.packet.offset += size;
    else [bits, value] = [next, read(parser)];
    return value;
  };
}

function readerOf({ type, charset, metadata = {} }: Column, usual: ReadValue): ReadValue {
  if (charset?.startsWith('utf8')) {
    if (type === TYPE.VARCHAR || type === TYPE.STRING) return text(metadata.max_length! > 255 ? 2 : 1);
    if (type === TYPE.BLOB) return text(metadata.length_size!);
  }
  if (type === TYPE.TIMESTAMP2 && metadata.decimals === 0) return repeating(4, usual);
  if (type === TYPE.DATETIME2 && metadata.decimals === 0) return repeating(5, usual);
  return type === TYPE.FLOAT ? float : usual;
}

function rowReader(table: TableMap, zongji: object): (parser: Parser) => RawRow {
  const names = table.columns.map(({ name }) => name);
  const empty: RawRow = Object.fromEntries(names.map((name) => [name, null]));
  const readers = table.columns.map((column, index) =>
    readerOf(column, (parser) => readMysqlValue(parser, column, table.columnSchemas[index], table, zongji)),
  );
  return (parser) => {
    const { buffer, offset: nulls } = parser.packet;
    parser.packet.offset += (names.length + 7) >> 3;
    const row = { ...empty };
    for (let index = 0; index < names.length; index++) {
      if (!isSet(buffer, nulls, index)) row[names[index]!] = readers[index]!(parser);
    }
    return row;
  };
}

const isSet = (bits: Buffer, start: number, index: number): boolean =>
  (bits[start + (index >> 3)]! & (1 << (index & 7))) !== 0;

export function allSet(bits: Buffer, count: number): boolean {
  for (let index = 0; index < count; index++) if (!isSet(bits, 0, index)) return false;
  return true;
}

const ours = new WeakSet<object>();
const rowReaders = new WeakMap<Column[], (parser: Parser) => RawRow>();
const { _fetchOneRow: fetchUsually } = WriteRows.prototype;

WriteRows.prototype._fetchOneRow = function (parser) {
  const table = this.tableMap[this.tableId]!;
  if (!ours.has(this._zongji) || !allSet(this.columns_present_bitmap, table.columns.length))
    return fetchUsually.call(this, parser);
  if (!rowReaders.has(table.columns)) rowReaders.set(table.columns, rowReader(table, this._zongji));
  return rowReaders.get(table.columns)!(parser);
};

/** From now on its inserts hold `RawText`. Other users of zongji in the process are left alone. */
export function readInsertsRaw(zongji: object): void {
  ours.add(zongji);
}
