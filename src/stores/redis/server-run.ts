import type { EventEmitter } from 'node:events';
import { withDeadline } from '../../common/deadline.js';
import type { Observers } from '../observers.js';
import type { ServerRun } from '../store.js';
import type { RedisLink } from './link.js';
import { Request } from './request.js';

const TIMEOUT_MS = 1000;
/** Of ioredis, then of node-redis, each alone and as a cluster. */
const DISCONNECTIONS = ['close', '-node', 'reconnecting', 'node-reconnecting', 'topology-change'];

// A script, so that every client sends it to the stem's node. An ACL or a host may forbid INFO.
const SCRIPT = `
local server, stats = redis.pcall('INFO', 'server'), redis.pcall('INFO', 'stats')
if type(server) ~= 'string' or type(stats) ~= 'string' then return '' end
return (string.match(server, 'run_id:(%w+)') or '') .. ' ' .. (string.match(stats, 'evicted_keys:(%d+)') or 0)`;

export async function readRun(link: RedisLink, stem: string): Promise<ServerRun | undefined> {
  const request = new Request([stem], Buffer.alloc(8));
  const reply = await withDeadline(TIMEOUT_MS, () => link.evaluate('eval', SCRIPT, request)).catch(() => '');
  const [id, evictions] = String(reply).split(' ');
  return id ? { id, evictions: Number(evictions) } : undefined;
}

// The other policies leave alone a key with no expiry, as one with a lasting grant is.
const EVICTION_SCRIPT = `
local memory = redis.pcall('INFO', 'memory')
return type(memory) == 'string' and string.match(memory, 'maxmemory:[1-9].*maxmemory_policy:(allkeys)') or ''`;

/** Whether the server says that it evicts any key once it is full. */
export async function evictsAnyKey(link: RedisLink, stem: string): Promise<boolean> {
  const request = new Request([stem], Buffer.alloc(8));
  return (
    String(await withDeadline(TIMEOUT_MS, () => link.evaluate('eval', EVICTION_SCRIPT, request)).catch(() => '')) !== ''
  );
}

/** A client gets one listener, however many stores share it. */
const followers = new WeakMap<EventEmitter, Set<Observers>>();

/** Tells the observers of each connection that the client loses, until the function that it returns is called. */
export function followDisconnections(client: EventEmitter, observers: Observers): () => void {
  if (!followers.has(client)) {
    const all = new Set<Observers>();
    followers.set(client, all);
    for (const event of DISCONNECTIONS) {
      client.on(event, () => {
        for (const each of all) each.interrupted();
      });
    }
  }
  followers.get(client)!.add(observers);
  return () => void followers.get(client)!.delete(observers);
}
