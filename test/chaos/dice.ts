import { createHash } from 'node:crypto';

/** The same seed and purpose always give the same throws. */
export function diceFor(seed: number, purpose: string) {
  let throws = 0;
  const below = (limit: number) =>
    createHash('sha256').update(`${seed} ${purpose} ${throws++}`).digest().readUInt32BE() % limit;
  return {
    below,
    between: (low: number, high: number) => low + below(high - low + 1),
    oneIn: (count: number) => below(count) === 0,
    /** Removes one at random, and gives it. */
    draw: <T>(deck: T[]) => deck.splice(below(deck.length), 1)[0]!,
  };
}

export type Dice = ReturnType<typeof diceFor>;
