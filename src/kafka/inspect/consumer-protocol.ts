// ConsumerGroupDescribe, version 0, which is the only way to see the members of a group of Kafka 4's new
// protocol. It is a "flexible" request: a length is a varint that holds one more than the length, so that
// zero can mean null, and each structure ends in tagged fields.
import { errorOfCode } from '../errors.js';
import type { ListedGroup, Member, Membership } from './groups.js';
import type { Asker } from './topics.js';

const NO_TAGS = 0;

function encode(group: string): Buffer {
  const name = Buffer.from(group);
  const length: number[] = [];
  for (let rest = name.length + 1; rest > 0; rest >>= 7) length.push((rest & 127) | (rest > 127 ? 128 : 0));
  // The first tags end the header, which kafkajs writes in its older form. Then comes a list of one name.
  const [listOfOne, withoutOperations] = [2, 0];
  return Buffer.concat([
    Buffer.of(NO_TAGS, listOfOne, ...length),
    name,
    Buffer.of(withoutOperations, NO_TAGS),
  ]);
}

function decode(bytes: Buffer): Omit<Membership, 'protocol'> & { errorCode: number } {
  let at = 0;
  const take = (length: number): Buffer => bytes.subarray(at, (at += length));
  const varint = (): number => {
    const byte = take(1).readUInt8();
    return byte < 128 ? byte : byte - 128 + 128 * varint();
  };
  const length = (): number => Math.max(0, varint() - 1);
  const text = (): string => take(length()).toString();
  const list = <T>(item: () => T): T[] => Array.from({ length: length() }, item);
  const tagged = <T>(structure: T): T => {
    for (let left = varint(); left > 0; left--) {
      varint(); // the tag
      take(varint());
    }
    return structure;
  };

  const topicPartitions = (): Member['assigned'][number] => {
    take(16); // the topic's id
    return tagged({ topic: text(), partitions: list(() => take(4).readInt32BE()) });
  };
  const member = (): Member => {
    for (let ids = 0; ids < 3; ids++) text(); // of the member, its instance and its rack
    take(4); // its epoch
    const [clientId, host] = [text(), text()];
    list(text); // the topics that it subscribes to,
    text(); // or their pattern
    const assigned = tagged(list(topicPartitions));
    tagged(list(topicPartitions)); // the assignment that it is moving to
    return tagged({ clientId, host, assigned });
  };

  tagged('the header');
  take(4); // the throttle time
  length(); // of the list of groups
  const errorCode = take(2).readInt16BE();
  text(); // the error's message
  text(); // the group's name
  const state = text();
  take(8); // two epochs
  text(); // the assignor
  return { errorCode, state, members: list(member) };
}

export async function describeConsumerGroup(
  client: Asker,
  { name, coordinator }: ListedGroup,
): Promise<Membership> {
  const options = { version: 0, body: encode(name), decode };
  const { errorCode, state, members } = await client.ask(coordinator, 'ConsumerGroupDescribe', {}, options);
  if (errorCode !== 0) throw errorOfCode(errorCode);
  return { state, protocol: 'consumer', members };
}
