import kafkajs, { type Broker, type Cluster } from 'kafkajs';
import pRetry from 'p-retry';
import { sleep, together } from '../common/lifecycle.js';
import { hasType, type KafkaClient } from './client.js';

const { MemberAssignment, MemberMetadata } = kafkajs.AssignerProtocol;

/** A killed member holds its partitions for this long. */
const SESSION_TIMEOUT_MS = 10_000;
const HEARTBEAT_MS = 2000;
const BEATS_BETWEEN_PARTITION_CHECKS = 15;

/** The requests that kafkajs's types leave out. */
interface Coordinator extends Pick<Broker, 'offsetCommit'> {
  joinGroup(
    request: object,
  ): Promise<{ generationId: number; memberId: string; members: { memberId: string }[] }>;
  syncGroup(request: object): Promise<{ memberAssignment: Buffer }>;
  heartbeat(request: object): Promise<unknown>;
  leaveGroup(request: object): Promise<unknown>;
}

interface Joined {
  generation: number;
  partitions: number[];
}

/** The partitions that are one member's until the group changes. */
export interface Assignment {
  partitions: number[];
  /** By partition, the next offset to read. */
  commit(offsets: Map<number, number>): Promise<void>;
}

/** A broker that has just started, or has never had a group, needs a moment. That is no failure. */
function onceGroupsAreLoaded<T>(client: KafkaClient, request: () => Promise<T>): Promise<T> {
  return pRetry(() => client.call(request), {
    retries: 100,
    minTimeout: 100,
    factor: 1,
    shouldRetry: ({ error }) =>
      hasType(
        error,
        'GROUP_COORDINATOR_NOT_AVAILABLE',
        'GROUP_LOAD_IN_PROGRESS',
        'NOT_COORDINATOR_FOR_GROUP',
      ),
  });
}

/** Membership of a consumer group. It outlives connections, so that a member who returns is not waited for. */
export class Member {
  #id = '';

  constructor(
    private readonly groupId: string,
    private readonly topic: string,
  ) {}

  /**
   * Runs the work on each assignment that the group gives, until the signal. The work's own signal fires when
   * the assignment ends; it may then still finish its batch and commit.
   */
  async serve(
    client: KafkaClient,
    signal: AbortSignal,
    work: (assignment: Assignment, signal: AbortSignal) => Promise<void>,
  ): Promise<void> {
    const cluster = client.cluster();
    await client.call(() => cluster.connect().then(() => cluster.addTargetTopic(this.topic)));
    let coordinator: Coordinator | undefined;
    const join = async (): Promise<Joined> => {
      coordinator = (await cluster.findGroupCoordinator({ groupId: this.groupId })) as Broker & Coordinator;
      return this.#join(cluster, coordinator);
    };
    while (!signal.aborted) {
      try {
        // Joining can wait for a dead member, and there is nothing to finish meanwhile.
        const { generation, partitions } = await client.closeOnAbort(signal, () =>
          onceGroupsAreLoaded(client, join),
        );
        const member = { groupId: this.groupId, groupGenerationId: generation, memberId: this.#id };
        const commit: Assignment['commit'] = async (offsets) => {
          const next = [...offsets].map(([partition, offset]) => ({ partition, offset: `${offset}` }));
          await client.call(() =>
            coordinator!.offsetCommit({ ...member, topics: [{ topic: this.topic, partitions: next }] }),
          );
        };
        const heartbeat = (held: AbortSignal): Promise<void> =>
          client.call(() => this.#beat(cluster, () => coordinator!.heartbeat(member), held));
        await together([(held) => work({ partitions, commit }, held), heartbeat], signal);
      } catch (error) {
        if (hasType(error, 'UNKNOWN_MEMBER_ID')) this.#id = '';
        else if (!hasType(error, 'REBALANCE_IN_PROGRESS', 'ILLEGAL_GENERATION')) throw error;
      }
    }
    if (coordinator)
      await client.call(() => coordinator!.leaveGroup({ groupId: this.groupId, memberId: this.#id }));
  }

  async #partitionsOf(cluster: Cluster): Promise<number[]> {
    await cluster.refreshMetadata();
    return cluster
      .findTopicPartitionMetadata(this.topic)
      .map(({ partitionId }) => partitionId)
      .sort((a, b) => a - b);
  }

  async #join(cluster: Cluster, coordinator: Coordinator): Promise<Joined> {
    const { groupId, topic } = this;
    const userData = Buffer.alloc(0);
    const joined = await coordinator.joinGroup({
      groupId,
      memberId: this.#id,
      sessionTimeout: SESSION_TIMEOUT_MS,
      rebalanceTimeout: 30_000,
      protocolType: 'consumer',
      groupProtocols: [
        { name: 'roundrobin', metadata: MemberMetadata.encode({ version: 0, topics: [topic], userData }) },
      ],
    });
    this.#id = joined.memberId;
    // Only the group's leader is told of the members.
    const members = joined.members.map(({ memberId }) => memberId).sort();
    const all = await this.#partitionsOf(cluster);
    const groupAssignment = members.map((memberId, index) => ({
      memberId,
      memberAssignment: MemberAssignment.encode({
        version: 0,
        assignment: { [topic]: all.filter((partition) => partition % members.length === index) },
        userData,
      }),
    }));
    const request = { groupId, generationId: joined.generationId, memberId: this.#id, groupAssignment };
    const { memberAssignment } = await coordinator.syncGroup(request);
    const partitions = MemberAssignment.decode(memberAssignment)?.assignment[topic] ?? [];
    return { generation: joined.generationId, partitions };
  }

  /** Ends when the topic has gained partitions, so that they are shared out. */
  async #beat(cluster: Cluster, heartbeat: () => Promise<unknown>, signal: AbortSignal): Promise<void> {
    const count = cluster.findTopicPartitionMetadata(this.topic).length;
    for (let beats = 1; !signal.aborted; beats++) {
      await heartbeat();
      if (
        beats % BEATS_BETWEEN_PARTITION_CHECKS === 0 &&
        (await this.#partitionsOf(cluster)).length !== count
      )
        return;
      await sleep(HEARTBEAT_MS, signal);
    }
  }
}
