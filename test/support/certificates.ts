import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Makes the authorities `ca` and `stranger`, and `server`, which `ca` signs for 127.0.0.1. Each has a .pem and a .key. */
export function makeCertificates() {
  const dir = mkdtempSync(join(tmpdir(), 'landfall-tls-'));
  const file = (name: string) => join(dir, name);
  const openssl = (command: string) =>
    execFileSync('openssl', command.split(' '), { cwd: dir, stdio: 'pipe' });
  const key = (name: string) => `req -newkey rsa:2048 -nodes -subj /CN=${name} -keyout ${name}.key`;
  for (const name of ['ca', 'stranger']) openssl(`${key(name)} -x509 -days 2 -out ${name}.pem`);
  openssl(`${key('server')} -out server.csr`);
  writeFileSync(file('names'), 'subjectAltName=IP:127.0.0.1');
  openssl(
    'x509 -req -in server.csr -CA ca.pem -CAkey ca.key -set_serial 2 -days 2 -extfile names -out server.pem',
  );
  return {
    file,
    pem: (name: string) => readFileSync(file(name), 'utf8'),
    removeCertificates: () => rmSync(dir, { recursive: true }),
  };
}
