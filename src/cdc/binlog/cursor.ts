/** Reads the fields of a binlog event in turn. Reading past the end throws. */
export class Cursor {
  constructor(
    readonly buffer: Buffer,
    public at = 0,
  ) {}

  get done(): boolean {
    return this.at >= this.buffer.length;
  }

  /** Steps over some bytes, and gives the offset at which they begin. */
  skip(length: number): number {
    if (this.at + length > this.buffer.length) throw new Error('the event is cut short');
    return (this.at += length) - length;
  }

  bytes(length = this.buffer.length - this.at): Buffer {
    return this.buffer.subarray(this.skip(length), this.at);
  }

  text(length?: number): string {
    return this.bytes(length).toString();
  }

  /** A little-endian integer of up to six bytes. */
  uint(length: number): number {
    return this.buffer.readUIntLE(this.skip(length), length);
  }

  uint64(): bigint {
    return this.buffer.readBigUInt64LE(this.skip(8));
  }

  /** The protocol's length-encoded integer. */
  packed(): number {
    const first = this.uint(1);
    if (first < 252) return first;
    return first === 254 ? Number(this.uint64()) : this.uint(first - 250);
  }

  /** Bytes that follow their length-encoded length. */
  counted(): Buffer {
    return this.bytes(this.packed());
  }

  /** Reads one item after another, until the end. */
  all<T>(read: (cursor: Cursor) => T): T[] {
    const items: T[] = [];
    while (!this.done) items.push(read(this));
    return items;
  }
}
