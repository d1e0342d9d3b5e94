import type { Row, Value } from './rows.js';

/** UTF-8 text where it lies in the binlog. Decoding it only to encode it again took a third of the reader's time. */
export class RawText {
  constructor(readonly bytes: Uint8Array) {}

  toString(): string {
    return Buffer.from(this.bytes.buffer, this.bytes.byteOffset, this.bytes.length).toString();
  }
}

export type RawValue = Value | RawText;
export type RawRow = Record<string, RawValue>;

export function decoded(raw: RawRow, columns: readonly string[] = Object.keys(raw)): Row {
  const row: Row = {};
  for (const name of columns) {
    const value = raw[name] ?? null;
    row[name] = value instanceof RawText ? value.toString() : value;
  }
  return row;
}
