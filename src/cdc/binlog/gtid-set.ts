import { Cursor } from './cursor.js';

/** The first and the last number of a run of transactions. */
type Interval = [bigint, bigint];

/** The first eight bytes of an encoded set begin and end with this if it has tags, as MySQL 8.3 allows. */
const TAGGED = 1n;

export function uuidOf(bytes: Buffer): string {
  return bytes.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

/** A set of transactions, such as `uuid:1-5:9,uuid:tag:3`. */
export class GtidSet {
  /** By `uuid` or `uuid:tag`. The intervals are in order, and do not touch. */
  readonly #sources = new Map<string, Interval[]>();

  constructor(text = '') {
    for (const entry of text.toLowerCase().match(/[^\s,]+/g) ?? []) {
      const [uuid, ...parts] = entry.split(':');
      let source = uuid!;
      for (const part of parts) {
        const [first, last = first] = part.split('-');
        if (/^\d/.test(part)) this.add(source, BigInt(first!), BigInt(last!));
        else source = `${uuid}:${part}`;
      }
    }
  }

  static decode(bytes: Buffer): GtidSet {
    const [set, cursor] = [new GtidSet(), new Cursor(bytes)];
    const head = cursor.uint64();
    const tagged = head >> 56n === TAGGED;
    for (let sources = tagged ? BigInt.asUintN(48, head >> 8n) : head; sources > 0; sources--) {
      const uuid = uuidOf(cursor.bytes(16));
      const tag = tagged ? cursor.text(cursor.uint(1) >> 1) : '';
      for (let intervals = cursor.uint64(); intervals > 0; intervals--)
        set.add(tag ? `${uuid}:${tag}` : uuid, cursor.uint64(), cursor.uint64() - 1n);
    }
    return set;
  }

  add(source: string, first: bigint, last = first): void {
    const [before, after]: [Interval[], Interval[]] = [[], []];
    for (const interval of this.#sources.get(source) ?? []) {
      const [start, end] = interval;
      if (end + 1n < first) before.push(interval);
      else if (start - 1n > last) after.push(interval);
      else [first, last] = [start < first ? start : first, end > last ? end : last];
    }
    this.#sources.set(source, [...before, [first, last], ...after]);
  }

  #sorted(): [string, Interval[]][] {
    return [...this.#sources].sort(([a], [b]) => (a < b ? -1 : 1));
  }

  toString(): string {
    const spell = ([first, last]: Interval): string => (first === last ? `${first}` : `${first}-${last}`);
    return this.#sorted()
      .map(([source, intervals]) => [source, ...intervals.map(spell)].join(':'))
      .join();
  }

  /** The form in which a replica sends it. Servers before 8.3 know only the one without tags. */
  encode(): Buffer {
    const uint64 = (value: bigint): Buffer => {
      const bytes = Buffer.alloc(8);
      bytes.writeBigUInt64LE(value);
      return bytes;
    };
    const sources = this.#sorted();
    const tagged = sources.some(([source]) => source.includes(':'));
    const count = BigInt(sources.length);
    const parts = [uint64(tagged ? (TAGGED << 56n) | (count << 8n) | TAGGED : count)];
    for (const [source, intervals] of sources) {
      const [uuid, tag = ''] = source.split(':');
      parts.push(Buffer.from(uuid!.replaceAll('-', ''), 'hex'));
      if (tagged) parts.push(Buffer.of(tag.length << 1), Buffer.from(tag));
      parts.push(uint64(BigInt(intervals.length)));
      for (const [first, last] of intervals) parts.push(uint64(first), uint64(last + 1n));
    }
    return Buffer.concat(parts);
  }
}
