// The checksum of Kafka's record batches. Node has only the other CRC-32.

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
