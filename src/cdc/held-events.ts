// Where the events of a topic that refuses writes wait, so that the binlog checkpoint can move on.
import type { HeldRun, HoldingStore, QueuedEvent } from '../kafka/topic-writer.js';
import { parseMysqlTime, type Id } from '../mysql/rows.js';
import type { Session } from '../mysql/session.js';
import { idList } from '../mysql/sql.js';

/** How much is read back at once. An entry that is larger comes alone. */
const RUN_BYTES = 2 ** 20;
const RUN_ENTRIES = 1000;

export interface HeldTopic {
  topic: string;
  events: number;
  /** When its oldest waiting event was set aside. */
  since: Date;
  /** Kafka's latest refusal, with the fix. */
  reason: string;
}

/** The topics that have events waiting for them. */
export async function listHeldTopics(session: Session): Promise<HeldTopic[]> {
  const rows = await session.rows<{ topic: string; events: string; since: string; reason: string }>(
    `SELECT held.topic, held.events, held_at AS since, reason
     FROM (SELECT topic, SUM(events) AS events, MIN(id) AS id FROM landfall_held_events GROUP BY topic) held
     JOIN landfall_held_events USING (id) ORDER BY held.topic`,
  );
  return rows.map((row) => ({ ...row, events: Number(row.events), since: parseMysqlTime(row.since) }));
}

export function contentOf(events: QueuedEvent[]): string {
  return JSON.stringify(
    events.map(({ key, value, schema, readAt }) => ({
      key,
      value: value.toString('base64'),
      schema,
      readAt,
    })),
  );
}

export function eventsIn(content: string): QueuedEvent[] {
  const stored = JSON.parse(content) as (Omit<QueuedEvent, 'value'> & { value: string })[];
  return stored.map((event) => ({ ...event, value: Buffer.from(event.value, 'base64') }));
}

export class HeldEvents implements HoldingStore {
  /** The session should be the one that holds the reader's lock, so that a deposed reader changes nothing. */
  constructor(private readonly session: Session) {}

  async topics(): Promise<string[]> {
    return (await listHeldTopics(this.session)).map(({ topic }) => topic);
  }

  async add(topic: string, events: QueuedEvent[], reason: string): Promise<void> {
    const content = contentOf(events);
    await this.session.run(
      'INSERT INTO landfall_held_events (topic, events, bytes, reason, content) VALUES (?, ?, ?, ?, ?)',
      [topic, events.length, content.length, reason, content],
    );
  }

  async oldest(topic: string): Promise<HeldRun | undefined> {
    const sizes = await this.session.rows<{ id: Id; bytes: number }>(
      `SELECT id, bytes FROM landfall_held_events WHERE topic = ? ORDER BY id LIMIT ${RUN_ENTRIES}`,
      [topic],
    );
    let total = 0;
    const ids = sizes
      .filter(({ bytes }, index) => (total += bytes) <= RUN_BYTES || index === 0)
      .map(({ id }) => id);
    if (ids.length === 0) return undefined;
    const entries = await this.session.rows<{ content: string; reason: string }>(
      `SELECT content, reason FROM landfall_held_events WHERE id IN (${idList(ids)}) ORDER BY id`,
    );
    const events = entries.flatMap(({ content }) => eventsIn(content));
    return {
      events,
      delivered: () => this.#remove(ids),
      refused: async (left, reason) => {
        // Every change of an entry writes it to the binlog twice, so a mere repeat of a refusal writes nothing.
        if (left.length === events.length && reason === entries[0]?.reason) return;
        const content = contentOf(left);
        await this.session.run(
          'UPDATE landfall_held_events SET events = ?, bytes = ?, reason = ?, content = ? WHERE id = ?',
          [left.length, content.length, reason, content, ids[0]],
        );
        await this.#remove(ids.slice(1));
      },
    };
  }

  async #remove(ids: Id[]): Promise<void> {
    if (ids.length > 0)
      await this.session.run(`DELETE FROM landfall_held_events WHERE id IN (${idList(ids)})`);
  }
}
