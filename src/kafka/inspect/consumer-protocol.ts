// ConsumerGroupDescribe, version 0, which is the only way to see the members of a group of Kafka 4's new
// protocol.
import { errorOfCode } from '../errors.js';
import { compactText, LIST_OF_ONE, NO_TAGS, readFlexible } from '../flexible.js';
import type { ListedGroup, Member, Membership } from './groups.js';
import type { Asker } from './topics.js';

function encode(group: string): Buffer {
  const withoutOperations = 0;
  return Buffer.of(NO_TAGS, LIST_OF_ONE, ...compactText(group), withoutOperations, NO_TAGS);
}

function decode(bytes: Buffer): Omit<Membership, 'protocol'> & { errorCode: number } {
  const { take, length, text, list, tagged } = readFlexible(bytes);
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
