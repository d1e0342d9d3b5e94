import { setTimeout } from 'node:timers/promises';
import type { TestKafka, TestMysql } from '../support/servers.js';
import { connect } from './crawler.js';
import type { Dice } from './dice.js';
import type { Fleet } from './fleet.js';

export interface World {
  mysql: TestMysql;
  kafka: TestKafka;
  fleet: Fleet;
}

interface Kind {
  target: 'Landfall' | 'Kafka' | 'MySQL';
  name: string;
  /** Gives the way to end the fault. */
  inflict(world: World, instance: number): Promise<() => unknown>;
}

export interface Fault extends Kind {
  instance: number;
  afterMs: number;
  forMs: number;
}

const serverFaults = (target: Kind['target'], of: (world: World) => TestMysql | TestKafka): Kind[] => [
  {
    target,
    name: 'killed',
    inflict: (world) =>
      of(world)
        .kill()
        .then(() => () => of(world).start()),
  },
  {
    target,
    name: 'frozen',
    inflict: (world) =>
      of(world)
        .pause()
        .then(() => () => of(world).resume()),
  },
];

const KINDS: Kind[] = [
  { target: 'Landfall', name: 'killed', inflict: ({ fleet }, instance) => fleet.end('SIGKILL', [instance]) },
  { target: 'Landfall', name: 'killed everywhere', inflict: ({ fleet }) => fleet.end('SIGKILL', [0, 1]) },
  { target: 'Landfall', name: 'stopped', inflict: ({ fleet }, instance) => fleet.end('SIGTERM', [instance]) },
  {
    target: 'Landfall',
    name: 'frozen',
    inflict: ({ fleet }, instance) => Promise.resolve(fleet.freeze(instance)),
  },
  ...serverFaults('Kafka', ({ kafka }) => kafka),
  ...serverFaults('MySQL', ({ mysql }) => mysql),
  {
    target: 'MySQL',
    name: 'kills connections',
    async inflict({ mysql }) {
      const admin = await connect(mysql.url);
      const [threads] = await admin.query<any[]>(
        "SELECT id FROM information_schema.PROCESSLIST WHERE user = 'root' AND id <> CONNECTION_ID()",
      );
      for (const { id } of threads) await admin.query('KILL ?', [id]).catch(() => undefined);
      return () => admin.end();
    },
  },
  {
    target: 'MySQL',
    name: 'read-only',
    async inflict({ mysql }) {
      const admin = await connect(mysql.url);
      await admin.query('SET GLOBAL super_read_only = ON');
      return () => admin.query('SET GLOBAL read_only = OFF').then(() => admin.end());
    },
  },
];

/** Rounds of faults that overlap, each on another target. Every kind comes once before any comes again. */
export function plan(dice: Dice, count: number): Fault[][] {
  const rounds: Fault[][] = [];
  const deck: Kind[] = [];
  for (let planned = 0; planned < count; planned++) {
    if (deck.length === 0) deck.push(...KINDS);
    const kind = dice.draw(deck);
    // After the first ten, some freezes outlast every timeout.
    const long = kind.name === 'frozen' && planned >= KINDS.length && dice.oneIn(3);
    const forMs = long ? dice.between(12_000, 25_000) : dice.between(1000, 4000);
    const round = rounds.at(-1);
    const joins = round && round.every(({ target }) => target !== kind.target) && !dice.oneIn(3);
    const fault = { ...kind, instance: dice.below(2), afterMs: dice.below(2500), forMs };
    if (joins) round.push(fault);
    else rounds.push([fault]);
  }
  return rounds;
}

export async function suffer(world: World, fault: Fault) {
  await setTimeout(fault.afterMs);
  const heal = await fault.inflict(world, fault.instance);
  await setTimeout(fault.forMs);
  await heal();
}
