// Kafka's four codecs. A library is loaded when a batch first needs it, so most processes load none.
import { gunzipSync, gzipSync } from 'node:zlib';

/** In the order of their numbers in a record batch's attributes. */
export const COMPRESSIONS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const;
export type Compression = (typeof COMPRESSIONS)[number];

/** A few kilobytes can unpack to gigabytes. Landfall's own batches hold at most 16 MiB. */
export const MAX_UNPACKED_BYTES = 64 * 2 ** 20;

export interface Codec {
  /** Its number in a batch's attributes. */
  id: number;
  compress(bytes: Buffer): Buffer;
  /** Throws if the bytes are damaged, or would unpack to more than MAX_UNPACKED_BYTES. */
  decompress(bytes: Buffer): Buffer;
}

function checkSize(bytes: number): void {
  if (bytes > MAX_UNPACKED_BYTES) throw new RangeError('too large');
}

function asBuffer({ buffer, byteOffset, length }: Uint8Array): Buffer {
  return Buffer.from(buffer, byteOffset, length);
}

const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');

/** librdkafka writes one bare block. Java writes a header of 16 bytes, and then each block after its length. */
function* snappyBlocks(bytes: Buffer): Generator<Buffer, void, void> {
  if (!bytes.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)) return yield bytes;
  for (let at = 16; at < bytes.length;) yield bytes.subarray(at + 4, (at += 4 + bytes.readUInt32BE(at)));
}

/** Gives the first LZ4 frame, after adding up the most that its blocks can unpack to. */
function checkedLz4Frame(bytes: Buffer): Buffer {
  const flags = bytes.readUInt8(4);
  const maxBlockBytes = 2 ** (8 + 2 * ((bytes.readUInt8(5) >> 4) & 7));
  // The flags announce a content size (8), a dictionary (1), and checksums of blocks (16) and content (4).
  let at = 7 + (flags & 8) + (flags & 1) * 4;
  for (let total = 0, length; (length = bytes.readUInt32LE(at) & 0x7fffffff) > 0;) {
    checkSize((total += Math.min(maxBlockBytes, 255 * length)));
    at += 4 + length + (flags & 16 ? 4 : 0);
  }
  return bytes.subarray(0, at + 4 + (flags & 4));
}

/** The size that a zstd frame declares, if it takes four or eight bytes to say. Java's frames declare none. */
function declaredZstdSize(bytes: Buffer): number {
  const flags = bytes.readUInt8(4);
  const at = (flags & 32 ? 5 : 6) + [0, 1, 2, 4][flags & 3]!;
  return flags >> 6 === 3 ? Number(bytes.readBigUInt64LE(at)) : flags >> 6 === 2 ? bytes.readUInt32LE(at) : 0;
}

type Methods = Omit<Codec, 'id'>;

const LOADERS: Record<Compression, () => Methods | Promise<Methods>> = {
  none: () => ({ compress: (bytes) => bytes, decompress: (bytes) => bytes }),

  gzip: () => ({
    compress: (bytes) => gzipSync(bytes),
    decompress: (bytes) => gunzipSync(bytes, { maxOutputLength: MAX_UNPACKED_BYTES }),
  }),

  async snappy() {
    const snappy = await import('snappyjs');
    return {
      compress: (bytes) => snappy.compress(bytes),
      decompress(bytes) {
        const blocks: Buffer[] = [];
        let room = MAX_UNPACKED_BYTES;
        for (const block of snappyBlocks(bytes)) {
          blocks.push(snappy.uncompress(block, room));
          room -= blocks.at(-1)!.length;
        }
        return blocks.length === 1 ? blocks[0]! : Buffer.concat(blocks);
      },
    };
  },

  async lz4() {
    const lz4 = await import('lz4-napi');
    return {
      compress: (bytes) => lz4.compressFrameSync(bytes),
      decompress: (bytes) => lz4.decompressFrameSync(checkedLz4Frame(bytes)),
    };
  },

  async zstd() {
    const zstd = await import('@bokuweb/zstd-wasm');
    await zstd.init();
    return {
      compress: (bytes) => asBuffer(zstd.compress(bytes)),
      decompress(bytes) {
        checkSize(declaredZstdSize(bytes));
        // The room for a frame of unknown size costs memory only as far as it is written to.
        return asBuffer(zstd.decompress(bytes, { defaultHeapSize: MAX_UNPACKED_BYTES }));
      },
    };
  },
};

const loaded: Partial<Record<Compression, Promise<Codec>>> = {};

export function codecOf(compression: Compression = 'none'): Promise<Codec> {
  const load = async (): Promise<Codec> => ({
    id: COMPRESSIONS.indexOf(compression),
    ...(await LOADERS[compression]()),
  });
  return (loaded[compression] ??= load());
}
