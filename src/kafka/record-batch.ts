// Kafka's record batch, version 2. kafkajs's encoder allocates for every field, and took half of the reader's time.

export interface OutgoingRecord {
  key: Buffer | null;
  value: Buffer;
  /** When a snapshot read the row. A header carries it, so that the event schemas stay as they were released. */
  readAt?: number;
}

export const READ_AT_HEADER = 'landfall.read_at';
const NO_HEADERS = Buffer.of(0);

/** A record's list of headers. Counts and lengths are varints, which for small numbers is twice the number. */
function encodeHeaders(readAt: number | undefined): Buffer {
  if (readAt === undefined) return NO_HEADERS;
  const sized = (text: string): string => String.fromCharCode(2 * text.length) + text;
  return Buffer.from(`\x02${sized(READ_AT_HEADER)}${sized(String(readAt))}`, 'latin1');
}

/** Eight tables, so that the checksum takes eight bytes a step. */
const CRC = new Int32Array(8 * 256);
for (let index = 0; index < CRC.length; index++) {
  let crc = index < 256 ? index : CRC[index - 256]!;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  CRC[index] = crc;
}

export function crc32c(bytes: Buffer): number {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let [crc, at] = [-1, 0];
  for (; at + 8 <= bytes.length; at += 8) {
    const [low, high] = [crc ^ view.getInt32(at, true), view.getInt32(at + 4, true)];
    crc = CRC[1792 + (low & 255)]! ^ CRC[1536 + ((low >>> 8) & 255)]! ^ CRC[1280 + ((low >>> 16) & 255)]!;
    crc ^= CRC[1024 + (low >>> 24)]! ^ CRC[768 + (high & 255)]! ^ CRC[512 + ((high >>> 8) & 255)]!;
    crc ^= CRC[256 + ((high >>> 16) & 255)]! ^ CRC[high >>> 24]!;
  }
  for (; at < bytes.length; at++) crc = (crc >>> 8) ^ CRC[(crc ^ bytes[at]!) & 255]!;
  return ~crc >>> 0;
}

const zigzag = (value: number): number => (value << 1) ^ (value >> 31);
const varintBytes = (value: number): number => Math.ceil((32 - Math.clz32(zigzag(value) | 1)) / 7);

function writeVarint(buffer: Buffer, value: number, start: number): number {
  let [rest, at] = [zigzag(value), start];
  for (; rest > 127; rest >>>= 7) buffer[at++] = (rest & 127) | 128;
  buffer[at] = rest;
  return at + 1;
}

const HEADER_BYTES = 61;
/** The most that a record takes besides its key and value. */
export const RECORD_OVERHEAD = 58;

export function maxBatchBytes(records: OutgoingRecord[]): number {
  return records.reduce(
    (sum, { key, value }) => sum + (key?.length ?? 0) + value.length + RECORD_OVERHEAD,
    HEADER_BYTES,
  );
}

/** Writes the records as one uncompressed batch with one timestamp, and gives where it ends. */
export function writeBatch(
  buffer: Buffer,
  start: number,
  records: OutgoingRecord[],
  timestamp: number,
): number {
  let at = start + HEADER_BYTES;
  for (let index = 0; index < records.length; index++) {
    const { key, value, readAt } = records[index]!;
    const headers = encodeHeaders(readAt);
    const keyLength = key ? key.length : -1;
    const lengths = varintBytes(index) + varintBytes(keyLength) + varintBytes(value.length);
    // The two other bytes are zeros: the attributes and the time's delta.
    at = writeVarint(buffer, 2 + lengths + (key?.length ?? 0) + value.length + headers.length, at);
    at = writeVarint(buffer, index, buffer.writeUInt16BE(0, at));
    at = writeVarint(buffer, keyLength, at);
    if (key) buffer.set(key, at);
    at = writeVarint(buffer, value.length, at + (key?.length ?? 0));
    buffer.set(value, at);
    buffer.set(headers, at + value.length);
    at += value.length + headers.length;
  }
  const batch = buffer.subarray(start, at).fill(0, 0, HEADER_BYTES);
  batch.writeInt32BE(batch.length - 12, 8);
  batch.writeInt8(2, 16); // version
  batch.writeInt32BE(records.length - 1, 23); // the last offset's delta
  batch.writeBigInt64BE(BigInt(timestamp), 27);
  batch.writeBigInt64BE(BigInt(timestamp), 35);
  batch.fill(255, 43, 57); // no producer id, epoch or sequence
  batch.writeInt32BE(records.length, 57);
  batch.writeUInt32BE(crc32c(batch.subarray(21)), 17);
  return at;
}
