import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { until } from './until.js';

/** Stands for a chat service and a dead man's switch. `answer` gives the status for each POST. */
export async function startWebhook(answer: (attempt: number) => number = () => 200) {
  const attempts: { headers: IncomingHttpHeaders; body: any }[] = [];
  const accepted: any[] = [];
  const beats: number[] = [];
  const server = createServer((request, response) => {
    void text(request).then((sent) => {
      if (request.method === 'GET') return (beats.push(Date.now()), response.end());
      const body = JSON.parse(sent);
      const status = answer(attempts.push({ headers: request.headers, body }));
      if (status === 200) accepted.push(body);
      // As some services do, it repeats the secret path in its refusal.
      return response.writeHead(status, { location: '/elsewhere' }).end(request.url);
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/hooks/s3cret`,
    attempts,
    accepted,
    beats,
    /** Each accepted message as its state and verdict. */
    story: () => accepted.map(({ state, verdict }) => `${state} ${verdict}`),
    receives: (count: number) =>
      until(
        () => accepted.length >= count,
        () => `${count} messages in ${JSON.stringify(accepted)}`,
      ),
    [Symbol.dispose]: () => server.close().closeAllConnections(),
  };
}
