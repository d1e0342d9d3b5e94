// What only a cluster can suffer, and purges of staging.
import kafkajs, { type Admin } from 'kafkajs';
import type { TestCluster } from '../support/cluster.js';
import { withAdmin } from '../support/operator.js';
import { until } from '../support/until.js';
import { connect } from './crawler.js';
import type { Kind, World } from './faults.js';
import { PUBLISHED_TABLES } from './workload.js';

const { AclOperationTypes, AclPermissionTypes, AclResourceTypes, ResourcePatternTypes } = kafkajs;
const PATIENCE_MS = 180_000;
const NOTHING_TO_HEAL = () => undefined;

const partitionsOf = async (admin: Admin, topic: string) =>
  (await admin.fetchTopicMetadata({ topics: [topic] })).topics[0]!.partitions;

/** Waits until every replica is in sync, so that the next broker to fail holds nothing alone. */
export const allInSync = (cluster: TestCluster) =>
  until(
    () =>
      withAdmin(cluster.direct, async (admin) => {
        const partitions = (await admin.fetchTopicMetadata()).topics.flatMap((topic) => topic.partitions);
        const { brokers } = await admin.describeCluster();
        return (
          brokers.length === cluster.nodes.length &&
          partitions.every(({ isr, replicas }) => isr.length === replicas.length)
        );
      }),
    'every replica to be in sync',
    PATIENCE_MS,
  );

/** Java's String.hashCode, by which Kafka gives each group a partition of its offsets topic. */
const hashCode = (text: string) =>
  [...text].reduce((hash, letter) => (31 * hash + letter.charCodeAt(0)) | 0, 0);

export function clusterFaults(cluster: TestCluster): Kind[] {
  // A broker that has just come back can give an old answer, so a failure is tried again.
  const operate = async <T>(work: (admin: Admin) => Promise<T>) =>
    ((await until(async () => [await withAdmin(cluster.direct, work)], "an operator's request")) as T[])[0]!;
  const anyTopic = ({ app, dice }: World) => `${app.name}.${app.name}.${dice.draw([...PUBLISHED_TABLES])}`;

  const roles = {
    async leader(world: World) {
      const topic = anyTopic(world);
      return world.dice.draw(await operate((admin) => partitionsOf(admin, topic))).leader;
    },
    async coordinator({ app, dice }: World) {
      const group = `${app.name}.${dice.draw([...app.settings.pipelines]).name}`;
      const partitions = await operate((admin) => partitionsOf(admin, '__consumer_offsets'));
      const wanted = Math.abs(hashCode(group)) % partitions.length;
      return partitions.find(({ partitionId }) => partitionId === wanted)!.leader;
    },
  };

  const brokerFaults = Object.entries(roles).flatMap(([role, find]): Kind[] => [
    {
      target: 'Kafka',
      name: `${role} killed`,
      async inflict(world) {
        const broker = cluster.node(await find(world));
        await broker.kill();
        return () => broker.start();
      },
    },
    {
      target: 'Kafka',
      name: `${role} frozen`,
      slow: true,
      async inflict(world) {
        const broker = cluster.node(await find(world));
        await broker.pause();
        return () => broker.resume();
      },
    },
  ]);

  async function reassign(topic: string, replicasOf: (partition: number) => number[]) {
    await operate(async (admin) => {
      const partitionAssignment = (await partitionsOf(admin, topic)).map(({ partitionId: partition }) => ({
        partition,
        replicas: replicasOf(partition),
      }));
      await admin.alterPartitionReassignments({ topics: [{ topic, partitionAssignment }] });
    });
    const moving = () => operate((admin) => admin.listPartitionReassignments({}));
    await until(async () => (await moving()).topics.length === 0, 'a reassignment', PATIENCE_MS);
  }

  return [
    ...brokerFaults,
    {
      target: 'Kafka',
      name: 'restarted broker by broker',
      copies: 1,
      async inflict() {
        for (const broker of cluster.nodes) {
          await broker.stop();
          await broker.start();
          await allInSync(cluster);
        }
        return NOTHING_TO_HEAL;
      },
    },
    {
      target: 'Kafka',
      name: 'partitions reassigned',
      // Each partition is taken off its leader, and then copied back to it.
      async inflict(world) {
        const topic = anyTopic(world);
        const before = await operate((admin) => partitionsOf(admin, topic));
        const of = (partition: number) => before.find(({ partitionId }) => partitionId === partition)!;
        await reassign(topic, (partition) =>
          of(partition).replicas.filter((id) => id !== of(partition).leader),
        );
        return () => reassign(topic, (partition) => of(partition).replicas);
      },
    },
    {
      target: 'Kafka',
      name: 'partition added',
      async inflict(world) {
        const topic = anyTopic(world);
        const count = (await operate((admin) => partitionsOf(admin, topic))).length + 1;
        await operate(async (admin) => {
          if ((await partitionsOf(admin, topic)).length < count)
            await admin.createPartitions({ topicPartitions: [{ topic, count }] });
        });
        return NOTHING_TO_HEAL;
      },
    },
    {
      target: 'Kafka',
      name: 'topic refuses writes',
      slow: true,
      async inflict(world) {
        const rule = {
          resourceType: AclResourceTypes.TOPIC,
          resourceName: anyTopic(world),
          resourcePatternType: ResourcePatternTypes.LITERAL,
          principal: 'User:*',
          host: '*',
        };
        const allowed = {
          ...rule,
          operation: AclOperationTypes.ALL,
          permissionType: AclPermissionTypes.ALLOW,
        };
        const denied = {
          ...rule,
          operation: AclOperationTypes.WRITE,
          permissionType: AclPermissionTypes.DENY,
        };
        await operate((admin) => admin.createAcls({ acl: [allowed, denied] }));
        return () => operate((admin) => admin.deleteAcls({ filters: [denied] }));
      },
    },
    {
      target: 'Link',
      name: 'to a broker cut',
      slow: true,
      copies: 8,
      inflict({ dice }) {
        const { link } = dice.draw([...cluster.nodes]);
        link.cut();
        return Promise.resolve(() => link.mend());
      },
    },
    {
      target: 'MySQL',
      name: 'staging purged',
      copies: 5,
      // Pending rows go too. Only the bad ones stay, so that they are still found parked.
      async inflict({ app, dice }) {
        const emptyRankings = dice.oneIn(3) ? 'TRUNCATE' : 'DELETE FROM';
        const connection = await connect(app.env.LANDFALL_MYSQL_URL);
        for (const sql of [
          'DELETE FROM scrape_cache',
          `${emptyRankings} t_category_rankings`,
          'DELETE FROM t_sq_rankings WHERE keyword IS NOT NULL',
        ])
          await until(() => connection.query(sql), sql, PATIENCE_MS);
        return () => connection.end();
      },
    },
  ];
}
