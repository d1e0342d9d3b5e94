import { readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import avro, { type Schema, type Type } from 'avsc';
import { packageFile } from '../common/package-file.js';
import { RawText, type RawValue } from '../mysql/raw-text.js';
import { idOf, type Id } from '../mysql/rows.js';
import { fingerprint } from './fingerprint.js';
import './internals/raw-text-writer.js';

export interface EventSchema {
  type: Type;
  /** The single-object marker and the fingerprint. */
  header: Buffer;
  /** The columns that have a field, and whether a value fits it. Empty in the generic schema. */
  fields: Map<string, (value: RawValue) => boolean>;
}

export const HEADER_BYTES = 10;

function isLong(value: unknown): boolean {
  if (typeof value !== 'string') return Number.isSafeInteger(value);
  return /^-?\d{16,19}$/.test(value) && BigInt.asIntN(64, BigInt(value)) === BigInt(value);
}

/** avsc's own longs fail from 2^53 on. */
const exactLong = avro.types.LongType.__with({
  fromBuffer: (bytes: Buffer): Id => idOf(bytes.readBigInt64LE()),
  toBuffer(id: Id): Buffer {
    const bytes = Buffer.allocUnsafe(8);
    bytes.writeBigInt64LE(BigInt(id));
    return bytes;
  },
  fromJSON: idOf,
  toJSON: String,
  isValid: isLong,
  compare: (a: Id, b: Id) => Math.sign(Number(BigInt(a) - BigInt(b))),
});

// avsc reads on past a record's end for as many map entries as a damaged count claims, which can take days.
const { prototype: tap } = (
  createRequire(import.meta.url)('avsc/lib/utils.js') as { Tap: { prototype: { readString: () => unknown } } }
).Tap;
const { readString } = tap;
tap.readString = function (this: { isValid(): boolean }) {
  const text = readString.call(this);
  if (!this.isValid()) throw new Error('truncated buffer');
  return text;
};

const FITS: Record<string, (value: RawValue) => boolean> = {
  string: (value) => typeof value === 'string' || value instanceof RawText,
  double: (value) => typeof value === 'number',
  int: (value) => typeof value === 'number' && (value | 0) === value,
  long: isLong,
};

interface Definition {
  fields: { name: string; type: { fields: { name: string; type: ['null', string | Type] }[] } }[];
}

function load(file: string): EventSchema {
  const definition = JSON.parse(readFileSync(packageFile(`schemas/${file}`), 'utf8')) as Definition & Schema;
  const canonical = JSON.stringify(avro.Type.forSchema(definition).schema());
  const fields: EventSchema['fields'] = new Map();
  for (const { name, type } of definition.fields.find((field) => field.name === 'row')?.type.fields ?? []) {
    fields.set(name, FITS[type[1] as string]!);
    // Times and positions stay far below 2^53, and plain longs are faster.
    if (type[1] === 'long') type[1] = exactLong;
  }
  const header = Buffer.concat([Buffer.of(0xc3, 0x01), fingerprint(canonical)]);
  return { type: avro.Type.forSchema(definition), header, fields };
}

/** Files are named `Name.v1.avsc`. Every version is read, and the highest is written. */
const files = readdirSync(packageFile('schemas'))
  .filter((file) => file.endsWith('.avsc'))
  .sort(new Intl.Collator('en', { numeric: true }).compare);
const schemas = files.map(load);
const newest = new Map(files.map((file, index) => [file.split('.')[0]!, schemas[index]!]));

export function writerSchema(name = 'Change'): EventSchema {
  return newest.get(name)!;
}

export function schemaOf(bytes: Buffer): EventSchema | undefined {
  return schemas.find(({ header }) => header.every((byte, index) => bytes[index] === byte));
}
