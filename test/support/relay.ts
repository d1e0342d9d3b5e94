import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

/** A way to a test's MySQL on which each connection stalls that many bytes after the server has sent `marker`. */
export async function stallingRelay(mysqlUrl: string, marker: string, bytes: number) {
  const url = new URL(mysqlUrl);
  const target = { host: url.hostname, port: Number(url.port) };
  const sockets = new Set<Socket>();
  const relay = createServer((client) => {
    const server = connect(target);
    for (const socket of [client, server]) {
      sockets.add(socket);
      socket.on('error', () => undefined).on('close', () => (client.destroy(), server.destroy()));
    }
    client.pipe(server);
    let limit = Infinity;
    server.on('data', (data) => {
      if (limit === Infinity && data.includes(marker)) limit = server.bytesRead + bytes;
      if (server.bytesRead <= limit) client.write(data);
    });
  }).listen(0, '127.0.0.1');
  await once(relay, 'listening');
  url.host = `127.0.0.1:${(relay.address() as AddressInfo).port}`;
  return {
    url: url.href,
    [Symbol.dispose]() {
      relay.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
