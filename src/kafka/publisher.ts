import { Bell } from '../common/lifecycle.js';
import type { RawRow } from '../mysql/raw-text.js';
import type { Row } from '../mysql/rows.js';
import { TopicAdmin } from './admin.js';
import type { KafkaClient } from './client.js';
import { decodeEvent, encodeEvent, type ChangeEvent } from '../events/events.js';
import { RECORD_OVERHEAD } from './record-batch.js';
import { Sender, type Outgoing } from './sender.js';

/** Where a table's events go, and under which schema. */
export interface Destination {
  topic: string;
  schema?: string;
}

interface Queued extends Outgoing {
  destination: Destination;
}

interface TopicState {
  /** The largest record that it takes. */
  limit: number;
  length: number;
}

// Brokers refuse more than 1 MB by default.
const SEND_BYTES = 900_000;
/** Whoever adds events should wait while more than this is queued. */
const FULL_BYTES = 4 * 2 ** 20;

const sizeOf = ({ key, value }: Queued): number => value.length + 3 * (key?.length ?? 0) + RECORD_OVERHEAD;

/** Leaves the long values out of an event that the topic would refuse. Processors read them from staging. */
function stubOf({ value, destination }: Queued): Buffer {
  const event = decodeEvent(value) as ChangeEvent;
  const row: Row = {};
  for (const [name, cell] of Object.entries(event.row)) {
    row[name] = typeof cell === 'number' || (cell?.length ?? 0) <= 4096 ? cell : null;
  }
  return encodeEvent({ ...event, row, before: undefined, oversizeBytes: value.length }, destination.schema);
}

/**
 * Publishes events in the order added, with one send in flight. It never retries, which could reorder them:
 * after a failure its owner starts again from a checkpoint, with a new one.
 */
export class Publisher {
  readonly admin: TopicAdmin;
  readonly #sender: Sender;
  readonly #topics = new Map<string, TopicState>();
  readonly #queue: Queued[] = [];
  readonly #added = new Bell();
  readonly #progress = new Bell();
  #queuedBytes = 0;
  #acknowledged = 0;

  constructor(client: KafkaClient) {
    this.admin = new TopicAdmin(client);
    this.#sender = new Sender(client);
  }

  add(destination: Destination, key: string | null, event: ChangeEvent<RawRow>): void {
    const queued = { destination, key, value: encodeEvent(event, destination.schema), readAt: event.readAt };
    this.#queuedBytes += sizeOf(queued);
    if (this.#queue.push(queued) === 1) this.#added.ring();
  }

  get full(): boolean {
    return this.#queuedBytes > FULL_BYTES;
  }

  async untilRoom(signal: AbortSignal): Promise<void> {
    while (this.full && !signal.aborted) await this.#progress.wait(signal);
  }

  /** True once Kafka has acknowledged everything added before this call. False if the signal fires first. */
  async flushed(signal: AbortSignal): Promise<boolean> {
    const goal = this.#acknowledged + this.#queue.length;
    while (this.#acknowledged < goal && !signal.aborted) await this.#progress.wait(signal);
    return this.#acknowledged >= goal;
  }

  /** By topic, the number of records that it must have been given by now. */
  lengths(): Record<string, number> {
    return Object.fromEntries([...this.#topics].map(([topic, { length }]) => [topic, length]));
  }

  /** The topic is looked up anew before its next send. */
  forget(topic: string): void {
    this.#topics.delete(topic);
  }

  /** Creates the topics that are missing. Nothing may be on its way to them meanwhile. */
  async prepare(topics: string[]): Promise<void> {
    const unknown = [...new Set(topics)].filter((topic) => !this.#topics.has(topic));
    if (unknown.length === 0) return;
    await this.admin.create(unknown);
    for (const topic of unknown) {
      const limit = Number((await this.admin.config(topic))['max.message.bytes']);
      this.#topics.set(topic, { limit, length: await this.admin.length(topic) });
    }
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      if (this.#queue.length === 0) await this.#added.wait(signal);
      else await this.#sendSome();
    }
  }

  async #sendSome(): Promise<void> {
    const byTopic = new Map<string, { state: TopicState; messages: Outgoing[] }>();
    let [count, bytes] = [0, 0];
    for (const queued of this.#queue) {
      const { topic } = queued.destination;
      if (!this.#topics.has(topic)) await this.prepare([topic]);
      const state = this.#topics.get(topic)!;
      // The margin is for the header of the batch.
      const [size, limit] = [sizeOf(queued), state.limit - 100];
      if (count > 0 && bytes + size > Math.min(SEND_BYTES, limit)) break;
      if (!byTopic.has(topic)) byTopic.set(topic, { state, messages: [] });
      const value = size > limit ? stubOf(queued) : queued.value;
      byTopic.get(topic)!.messages.push({ key: queued.key, value, readAt: queued.readAt });
      [count, bytes] = [count + 1, bytes + size];
    }
    const sends = [...byTopic].map(([topic, { messages }]) => this.#sender.send(topic, messages));
    for (const { error } of await Promise.all(sends)) if (error) throw error;
    for (const { state, messages } of byTopic.values()) state.length += messages.length;
    this.#queue.splice(0, count);
    this.#queuedBytes -= bytes;
    this.#acknowledged += count;
    this.#progress.ring();
  }
}
