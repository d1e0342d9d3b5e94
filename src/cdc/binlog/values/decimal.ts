/** The bytes that hold a group of 0 to 9 digits. */
const GROUP_BYTES = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

const bytesFor = (digits: number): number => Math.floor(digits / 9) * 4 + GROUP_BYTES[digits % 9]!;

export function decimalBytes(precision: number, scale: number): number {
  return bytesFor(precision - scale) + bytesFor(scale);
}

/**
 * A DECIMAL is big-endian groups of nine digits, counted outward from the point. The first bit is flipped,
 * and a negative number has every bit flipped as well.
 */
export function readDecimal(buffer: Buffer, start: number, precision: number, scale: number): string {
  const negative = buffer[start]! < 0x80;
  let at = start;
  const group = (digits: number): string => {
    let value = 0;
    for (const end = at + GROUP_BYTES[digits]!; at < end; at++)
      value = value * 256 + (buffer[at]! ^ (negative ? 0xff : 0) ^ (at === start ? 0x80 : 0));
    return digits === 0 ? '' : String(value).padStart(digits, '0');
  };
  let whole = group((precision - scale) % 9);
  while (whole.length < precision - scale) whole += group(9);
  let fraction = '';
  while (fraction.length < scale) fraction += group(Math.min(9, scale - fraction.length));
  return `${negative ? '-' : ''}${whole.replace(/^0+/, '') || '0'}${fraction && '.'}${fraction}`;
}
