// Loaded ahead of a command, this kills it with SIGKILL at its Nth step, so that a seed decides where it dies.
// A step is a statement that writes, a request that deletes from Kafka, or a change to a file.
import fs from 'node:fs/promises';
import { syncBuiltinESMExports } from 'node:module';
import { Socket } from 'node:net';
import process from 'node:process';

const WRITES = /^(INSERT|UPDATE|DELETE|COMMIT|CREATE)/;
const DELETE_RECORDS = 21;
let left = Number(process.env.KILL_AT_STEP);

function step() {
  if (--left === 0) process.kill(process.pid, 'SIGKILL');
}

/** @param {Buffer} packet */
function isStep(packet) {
  if (packet.length < 8) return false;
  const isKafka = packet.readUInt32BE(0) === packet.length - 4;
  if (isKafka) return packet.readUInt16BE(4) === DELETE_RECORDS;
  // Where the server takes query attributes, their count stands before the statement.
  return [5, 7].some((start) => WRITES.test(packet.toString('latin1', start, start + 6)));
}

// The request has left by then, so the server carries out what the command never hears of.
const write = Reflect.get(Socket.prototype, 'write');
Socket.prototype.write = function (data, ...rest) {
  const result = write.call(this, data, ...rest);
  if (typeof data !== 'string' && isStep(data)) step();
  return result;
};

for (const name of ['mkdir', 'open', 'rename', 'rm']) {
  const original = fs[name];
  fs[name] = (...args) => original(...args).finally(step);
}
syncBuiltinESMExports();
