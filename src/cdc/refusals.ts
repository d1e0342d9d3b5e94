import { LandfallError } from '../common/errors.js';
import type { Position } from './checkpoint.js';

/** The server would not send its binlog past a position: MySQL's error 1236. */
export class BinlogRefused extends LandfallError {
  constructor(
    message: string,
    readonly at: Position,
  ) {
    super(message);
  }
}

/** With the waits between them, these take about six seconds. */
const ATTEMPTS = 5;

const nameOf = ({ serverUuid, file, position, gtidSet }: Position): string =>
  `${serverUuid} ${gtidSet || `${file}:${position}`}`;

/**
 * Error 1236 may pass, as when another client has taken the reader's server id. It is a gap only if it keeps
 * coming at one position, and it says nothing about a checkpoint that another instance has moved since.
 */
export class Refusals {
  #last?: { at: string; message: string; count: number };

  add({ at, message }: BinlogRefused): void {
    const before = this.#last?.at === nameOf(at) ? this.#last.count : 0;
    this.#last = { at: nameOf(at), message, count: before + 1 };
  }

  /** Why the binlog cannot be followed from this position, if the server has said so often enough. */
  gapAt(position: Position): string | undefined {
    const last = this.#last;
    return last?.at === nameOf(position) && last.count >= ATTEMPTS
      ? last.message.replace(/\.$/, '')
      : undefined;
  }
}
