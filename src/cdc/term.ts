import type { Logger } from '../common/log.js';
import type { Forgotten } from '../engine/forgotten.js';
import type { Connection } from '../mysql/connection.js';
import type { Database } from '../mysql/database.js';
import type { Publisher } from '../kafka/publisher.js';
import type { Skipped } from './skipped.js';
import type { Watched } from './watched.js';

/** What an instance works with while it holds the reader's lock. Any failure ends the term. */
export interface Term {
  db: Database;
  /** Holds the lock. Progress is written through it, so that a deposed reader can write none. */
  leader: Connection;
  watched: Watched;
  publisher: Publisher;
  skipped: Skipped;
  /** What is not to be published. It is read again when the binlog shows a change. */
  forgotten: Forgotten;
  prefix: string;
  log: Logger;
}
