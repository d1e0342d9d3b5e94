// What Landfall needs of the socket under a mysql2 connection. mysql2 is pinned for this.
import { connect, type Socket } from 'node:net';
import type { Connection as Client } from 'mysql2';

/** Lets a caller pause a connection, see it close, or end it without waiting for a frozen server. */
export function socketOf(client: Client): Socket {
  return (client as Client & { stream: Socket }).stream;
}

/** For an IP address mysql2 names no host to TLS, and Node would check the certificate against "localhost". */
export function socketToAddress(host: string, port: number): Socket {
  return Object.assign(connect({ host, port, noDelay: true, keepAlive: true }), { _host: host });
}
