// One topic's events, from the reader to Kafka.
//
// Events queue in memory and go out in order, with one send in flight. When some partitions fail, only their
// events are sent again, so that the others get no repeats.
//
// If the topic keeps failing while Kafka itself answers, it is held: its events, those that failed and all
// later ones, are written to a store, where they count as safe. The reader's checkpoint therefore moves on,
// the other topics flow, and memory does not grow. A second loop offers the store's oldest events to the
// topic until it takes them. Once the store is empty, the topic is written to directly again.
import { Bell, sleep, together } from '../common/lifecycle.js';
import type { Logger } from '../common/log.js';
import { countWithin, SEND_BYTES, sizeOf, type QueuedEvent, type TopicOutlet } from './topic-outlet.js';

export type { QueuedEvent };

/** A topic's oldest held events. They stay in the store until one of the two functions is called. */
export interface HeldRun {
  events: QueuedEvent[];
  delivered(): Promise<void>;
  /** Keeps only `left` of the events, still as the oldest. */
  refused(left: QueuedEvent[], reason: string): Promise<void>;
}

/** Keeps events durably, in order for each topic. */
export interface HoldingStore {
  /** Those that it has events for. */
  topics(): Promise<string[]>;
  add(topic: string, events: QueuedEvent[], reason: string): Promise<void>;
  oldest(topic: string): Promise<HeldRun | undefined>;
}

/** Long enough for a planned change of leader, which should not go through the store. */
const PATIENCE_MS = 2000;
const RETRY_MS = 100;
const MAX_RETRY_MS = 2000;
/** A pause between two writes to the store makes its entries larger. */
const STORE_EVERY_MS = 250;
/** Once the topic takes events again, the pause must be long enough for the other loop to find the store empty. */
const STORE_EVERY_MS_WHEN_BACK = 1500;
const WARN_EVERY_MS = 10_000;

export class TopicWriter {
  readonly #queue: QueuedEvent[] = [];
  readonly #added = new Bell();
  readonly #stored = new Bell();
  readonly #released = new Bell();
  #queuedBytes = 0;
  #safe = 0;
  /** Set while the topic is held. `writes` counts both the starts and the ends of writes to the store. */
  #hold?: { reason: string; writes: number; warnedAt: number; isBack?: boolean };

  constructor(
    readonly outlet: TopicOutlet,
    private readonly store: HoldingStore,
    private readonly log: Logger,
    /** Called with the bytes that have left the queue. */
    private readonly onProgress: (bytes: number) => void,
  ) {}

  /** Gives the bytes that it takes in the queue. */
  add(event: QueuedEvent): number {
    const bytes = sizeOf(event);
    this.#queuedBytes += bytes;
    if (this.#queue.push(event) === 1) this.#added.ring();
    return bytes;
  }

  /** Gives a way to ask whether every event added so far has reached Kafka or the store. */
  mark(): () => boolean {
    const goal = this.#safe + this.#queue.length;
    return () => this.#safe >= goal;
  }

  get held(): boolean {
    return this.#hold !== undefined;
  }

  /** New events must queue behind those in the store. */
  hold(reason: string): void {
    this.#hold ??= { reason, writes: 0, warnedAt: 0 };
  }

  run(signal: AbortSignal): Promise<void> {
    return together([(alive) => this.#emptyQueue(alive), (alive) => this.#emptyStore(alive)], signal);
  }

  async #emptyQueue(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      if (this.#queue.length === 0) {
        await this.#added.wait(signal);
        continue;
      }
      const batch = this.#queue.slice(0, countWithin(this.#queue, SEND_BYTES));
      const left = this.#hold ? batch : await this.#deliverOrHold(batch, signal);
      if (left.length > 0) {
        const hold = this.#hold;
        if (!hold) return;
        hold.writes++;
        await this.store.add(this.outlet.topic, left, hold.reason);
        hold.writes++;
        this.#stored.ring();
      }
      const bytes = batch.reduce((sum, event) => sum + sizeOf(event), 0);
      this.#queue.splice(0, batch.length);
      this.#queuedBytes -= bytes;
      this.#safe += batch.length;
      this.onProgress(bytes);
      if (this.#hold && this.#queuedBytes < SEND_BYTES)
        await this.#released.wait(signal, this.#hold.isBack ? STORE_EVERY_MS_WHEN_BACK : STORE_EVERY_MS);
    }
  }

  /** Gives the events that Kafka has not taken. If there are any, the topic is now held, or the signal has fired. */
  async #deliverOrHold(events: QueuedEvent[], signal: AbortSignal): Promise<QueuedEvent[]> {
    const startedAt = Date.now();
    let left = events;
    for (let attempt = 0; !signal.aborted; attempt++) {
      const refusal = await this.outlet.deliver(left);
      if (!refusal) return [];
      left = refusal.left;
      if (Date.now() - startedAt > PATIENCE_MS) {
        this.hold(refusal.error.message);
        break;
      }
      await sleep(RETRY_MS * 2 ** attempt, signal);
    }
    return left;
  }

  async #emptyStore(signal: AbortSignal): Promise<void> {
    const { topic } = this.outlet;
    for (let pauseMs = RETRY_MS; !signal.aborted;) {
      const hold = this.#hold;
      if (!hold) {
        await this.#stored.wait(signal);
        continue;
      }
      const { writes } = hold;
      const run = await this.store.oldest(topic);
      if (!run) {
        // A write that was under way may have been missed.
        if (writes % 2 === 1 || hold.writes !== writes) await sleep(10, signal);
        else this.#release();
        continue;
      }
      const refusal = await this.outlet.deliver(run.events);
      hold.isBack = !refusal;
      if (!refusal) {
        await run.delivered();
        pauseMs = RETRY_MS;
        continue;
      }
      hold.reason = refusal.error.message;
      await run.refused(refusal.left, hold.reason);
      if (Date.now() - hold.warnedAt > WARN_EVERY_MS) {
        hold.warnedAt = Date.now();
        this.log.warn({ topic, reason: hold.reason }, 'the topic refuses writes; its events wait in MySQL');
      }
      await sleep((pauseMs = Math.min(2 * pauseMs, MAX_RETRY_MS)), signal);
    }
  }

  #release(): void {
    this.#hold = undefined;
    this.#released.ring();
    this.log.info({ topic: this.outlet.topic }, 'the topic has all the events that waited for it');
  }
}
