// What a scenario is, and what it is given.
import type { Peers } from '../debezium/worker.js';
import type { Options } from './options.js';
import type { Line } from './report.js';
import type { Servers } from './servers.js';

export interface Bench {
  options: Options;
  servers: Servers;
  /** Fired by Ctrl-C. */
  signal: AbortSignal;
  /** The database that holds the generated rows. */
  seed: string;
  peers: Peers;
  /** Adds one round's figures, each under `side.name`. Called only once the round's output is checked. */
  record(side: string, figures: Record<string, number>): void;
  /** Of the rounds so far. */
  median(figure: string): number;
}

export interface Scenario {
  name: string;
  /** Scenarios whose figures it cannot do without. */
  needs?: string[];
  /** By default, `--rounds`. */
  rounds?(options: Options): number;
  /** Sets up, then yields after each round, so that scenarios can take turns. It is closed after the last. */
  run(bench: Bench): AsyncGenerator<void>;
  lines(options: Options): Line[];
  /** What was timed, and with which settings. */
  method(options: Options): string;
}

/** For scenarios whose rounds share nothing. */
export function eachRound(round: (bench: Bench) => Promise<void>): Scenario['run'] {
  return async function* (bench) {
    for (;;) yield await round(bench);
  };
}
