// A test ends by disposing of its deployment, so whatever that throws fails the test.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { deploy } from '../support/fixture.js';

test.for([
  ['throws', "throw new Error('out of the blue')"],
  ['exits', 'process.exit(3)'],
  ['is killed', "process.kill(process.pid, 'SIGKILL')"],
])('a service that %s unasked fails its test, though the test stops it afterwards', async ([, death]) => {
  const testThatChecksNothing = async () => {
    await using d = await deploy({ kafka: false, env: { LANDFALL_PIPELINES: 'search-rankings' } });
    writeFileSync(join(d.dir, 'dies.mjs'), `process.on('SIGUSR2', () => { ${death} }); export default {};`);
    const service = d.start(['run', '--only', 'reconciler'], { LANDFALL_CONFIG: 'dies.mjs' });
    await service.ready();
    service.child.kill('SIGUSR2');
    await once(service.child, 'close');
    await service.stop();
  };
  await expect(testThatChecksNothing()).rejects.toThrow('landfall run --only reconciler crashed');
});
