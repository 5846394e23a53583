import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { eventually, freePort, scratchFolder, start, untilListening } from './processes.js';
import { findProgram } from './programs.js';
import { startRedis } from './redis.js';

const SLOTS = 16_384;

/** A node that belongs to no Cluster yet. */
async function startNode(args: string[]) {
  const busPort = await freePort();
  const settings = [
    ...['--dir', scratchFolder()],
    ...['--cluster-enabled', 'yes', '--cluster-port', `${busPort}`, '--cluster-node-timeout', '1000'],
    ...['--cluster-require-full-coverage', 'no', '--cluster-replica-validity-factor', '0'],
    ...['--repl-diskless-sync-delay', '0', ...args],
  ];
  const node = await startRedis(settings);
  /** In its old place in the Cluster, with no keys. */
  const startAgain = () => startRedis(settings, node.port);
  return { ...node, busPort, startAgain, id: await node.command('cluster', 'myid') };
}

const untilSynced = (replica) =>
  eventually(async () => (await replica.command('info', 'replication')).includes('master_link_status:up'));

/** A real Cluster of three primaries, each with a third of the slots. */
export async function startCluster(args: string[] = []) {
  const primaries = await Promise.all([0, 1, 2].map(() => startNode(args)));
  const nodes = [...primaries];
  const firstSlot = (i: number) => Math.round((i * SLOTS) / 3);
  const introduce = (node) =>
    Promise.all(primaries.map((other) => node.command('cluster', 'meet', '127.0.0.1', other.port, other.busPort)));
  const untilAgreed = () =>
    eventually(async () => {
      const reports = await Promise.all(nodes.map((node) => node.command('cluster', 'info')));
      const signs = ['cluster_state:ok', `cluster_slots_ok:${SLOTS}`, `cluster_known_nodes:${nodes.length}`];
      return reports.every((report) => signs.every((sign) => report.includes(sign)));
    });

  for (const [i, node] of primaries.entries()) {
    await node.command('cluster', 'set-config-epoch', i + 1);
    await node.command('cluster', 'addslotsrange', firstSlot(i), firstSlot(i + 1) - 1);
  }
  await Promise.all(primaries.map(introduce));
  await untilAgreed();

  return {
    primaries,
    urls: primaries.map(({ url }) => url),
    async addReplicaOf(primary) {
      const replica = await startNode(args);
      nodes.push(replica);
      await introduce(replica);
      await eventually(() => replica.command('cluster', 'replicate', primary.id));
      await untilSynced(replica);
      // Only a replica that the others know of can win their votes.
      for (const node of primaries) {
        await eventually(async () => (await node.command('cluster', 'replicas', primary.id)).length > 0);
      }
      return replica;
    },
    stop: () => Promise.all(nodes.map((node) => node.stop())),
  };
}

/** A primary named "main", its replica, and a Sentinel. */
export async function startSentinel(password: string, sentinelPassword: string) {
  const login = ['--user', 'app', 'on', `>${password}`, '~*', '+@all', '--repl-diskless-sync-delay', '0'];
  const primary = await startRedis(login);
  const replica = await startRedis([...login, '--replicaof', '127.0.0.1', `${primary.port}`]);
  await untilSynced(replica);

  const port = await freePort();
  const file = join(scratchFolder(), 'sentinel.conf');
  const lines = [
    `port ${port}`,
    'bind 127.0.0.1',
    `user watcher on >${sentinelPassword} &+switch-master +subscribe +sentinel|get-master-addr-by-name +sentinel|sentinels`,
    `sentinel monitor main 127.0.0.1 ${primary.port} 1`,
    'sentinel down-after-milliseconds main 1000',
    'sentinel failover-timeout main 2000',
  ];
  writeFileSync(file, lines.join('\n'));
  const sentinel = start(findProgram('redis-server'), [file, '--sentinel']);
  await untilListening(port);
  await eventually(() => sentinel.output().includes('+slave'));
  return {
    primary,
    replica,
    sentinel,
    url: `redis://watcher:${sentinelPassword}@127.0.0.1:${port}`,
    port,
    stop: () => Promise.all([sentinel, primary, replica].map((server) => server.stop())),
  };
}
