import type { PartError, Status, Verdict } from './status.js';

/** The verdicts under which a part's error is more than a passing one. */
const BROKEN: Partial<Record<PartError['part'], Verdict[]>> = {
  reader: ['reader-down'],
  processor: ['stopped', 'stalled'],
};

/** Why one instance is not ready. The probe needs no token, so this quotes no error. */
export function obstaclesOf(
  { mysql, kafka, errors, pipelines }: Status,
  instance: string,
  started: boolean,
): string[] {
  const failing = errors.filter(
    (error) =>
      error.instance === instance &&
      error.current &&
      pipelines.some(
        ({ name, faults }) =>
          (error.pipeline ?? name) === name &&
          faults.some(({ verdict }) => BROKEN[error.part]?.includes(verdict)),
      ),
  );
  return [
    ...(mysql.error ? ['MySQL is not usable'] : []),
    ...(kafka.error ? ['Kafka is not usable'] : []),
    ...(started ? [] : ['still starting']),
    ...new Set(failing.map(({ part }) => `a ${part} is failing`)),
  ];
}
