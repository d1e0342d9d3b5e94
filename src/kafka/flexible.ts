// The "flexible" encoding of Kafka's newer requests, which kafkajs lacks. A length is a varint that holds one
// more than the length, so that zero can mean null, and each structure ends in tagged fields.

/** A body must begin with this too. It ends the request's header, which kafkajs writes in its older form. */
export const NO_TAGS = 0;
export const LIST_OF_ONE = 2;

export function compactText(text: string): number[] {
  const bytes = Buffer.from(text);
  const length: number[] = [];
  for (let rest = bytes.length + 1; rest > 0; rest >>= 7) length.push((rest & 127) | (rest > 127 ? 128 : 0));
  return [...length, ...bytes];
}

export interface FlexibleReader {
  take: (length: number) => Buffer;
  length: () => number;
  text: () => string;
  list: <T>(item: () => T) => T[];
  /** Skips the tagged fields that end a structure, and gives the structure. */
  tagged: <T>(structure: T) => T;
}

/** Begins after the response's header. */
export function readFlexible(bytes: Buffer): FlexibleReader {
  let at = 0;
  const take = (length: number): Buffer => bytes.subarray(at, (at += length));
  const varint = (): number => {
    const byte = take(1).readUInt8();
    return byte < 128 ? byte : byte - 128 + 128 * varint();
  };
  const length = (): number => Math.max(0, varint() - 1);
  const tagged = <T>(structure: T): T => {
    for (let left = varint(); left > 0; left--) {
      varint(); // the tag
      take(varint());
    }
    return structure;
  };
  tagged('the header');
  return {
    take,
    length,
    tagged,
    text: () => take(length()).toString(),
    list: (item) => Array.from({ length: length() }, item),
  };
}
