// mysql2 logs in, speaks TLS and splits the stream into packets, but its own binlog stream cannot start at a
// GTID set and drops the bytes of row events. So the reader sends its command itself, and takes the packets
// from mysql2's handler. Only that one connection is changed. mysql2 is pinned for this.
import type { Connection as Client } from 'mysql2';
import { socketOf } from '../../../mysql/internals/socket.js';

interface Packet {
  buffer: Buffer;
  offset: number;
  end: number;
}

/** Sends a command on an idle connection, which is of no other use afterwards. The payloads stay valid. */
export function sendRaw(client: Client, command: Buffer, onPayload: (payload: Buffer) => void): void {
  (client as Client & { handlePacket(packet?: Packet): void }).handlePacket = (packet) => {
    if (packet) onPayload(packet.buffer.subarray(packet.offset, packet.end));
  };
  const header = Buffer.alloc(4);
  header.writeUIntLE(command.length, 0, 3);
  socketOf(client).write(Buffer.concat([header, command]));
}
