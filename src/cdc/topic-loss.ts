import { sleep } from '../common/lifecycle.js';
import { counted } from '../common/text.js';
import { ClusterUnreachable, KafkaError } from '../kafka/errors.js';
import type { Session } from '../mysql/session.js';
import { addProblems, md5 } from '../problems/store.js';
import { requestSnapshot } from './snapshot/requests.js';
import type { Term } from './term.js';
import type { WatchedTable } from './watched.js';

const CHECK_EVERY_MS = 5000;

/** Records that a topic ends short of what Kafka had acknowledged, and asks for its table again. */
export async function reportShortTopic(
  { log }: Term,
  tx: Session,
  table: WatchedTable,
  missing: number,
): Promise<void> {
  const message = `${table.topic} has lost ${counted(missing, 'event')} that Kafka had acknowledged: it was deleted, or a broker lost data. Staging is published again.`;
  const problem = {
    field: 'topic',
    cause: 'events-lost',
    message,
    contentHash: md5(`${message}${Date.now()}`),
  };
  await addProblems(tx, [{ ...problem, pipeline: table.pipeline?.name ?? 'reader', kind: 'warning' }]);
  await requestSnapshot(tx, table, 'events lost');
  log.error(message);
}

/** A topic that is deleted and made again between two sends causes no error, so its length is watched. */
export async function watchTopics(term: Term, signal: AbortSignal): Promise<void> {
  const { db, watched, publisher } = term;
  while ((await sleep(CHECK_EVERY_MS, signal), !signal.aborted)) {
    for (const [topic, expected] of Object.entries(publisher.lengths())) {
      if (expected === 0 || signal.aborted) continue;
      const length = await publisher.admin.length(topic, expected).catch((error: unknown) => {
        // One topic's failure is its writer's to deal with.
        if (error instanceof ClusterUnreachable || !(error instanceof KafkaError)) throw error;
      });
      const missing = expected - (length ?? expected);
      if (missing <= 0) continue;
      await db.transaction((tx) => reportShortTopic(term, tx, watched.byTopic(topic), missing));
      publisher.forget(topic);
    }
  }
}
