import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { freePort } from '../support/processes.js';

/** A network between a store and its server, which can lose things. */
export async function startRelay(targetPort: number, chosenPort?: number) {
  const port = chosenPort ?? (await freePort());
  const pairs = new Set<{ isSilent: boolean; isForgotten: boolean; lastWords?: string[]; destroy(): void }>();
  const relay = {
    port,
    /** Where new connections go. */
    targetPort,
    connections: 0,
    /** So many of the next replies that `isTarget` picks are lost, each with its connection. */
    repliesToCut: 0,
    isTarget: (_reply: Buffer, _request: Buffer) => true,
    rewrite: (reply: Buffer): Buffer | string => reply,
    /** How long each reply is on its way. */
    delayMs: 0,
    /** The open connections stay open, and carry nothing more. */
    silence() {
      for (const pair of pairs) pair.isSilent = true;
    },
    /**
     * Each open connection goes silent at the next request that has all of `words`. A test that needs a call to fail
     * names that call, since a heartbeat, or the trial after a pause, may otherwise find the silence first.
     */
    silenceAt(...words: string[]) {
      for (const pair of pairs) pair.lastWords = words;
    },
    /** How many of those are still open. */
    get silent() {
      return [...pairs].filter(({ isSilent }) => isSilent).length;
    },
    /** The open connections are reset when they are next used, as by a NAT that has forgotten them. */
    forget() {
      for (const pair of pairs) pair.isForgotten = true;
    },
    /** The open connections are closed. */
    cut() {
      for (const pair of pairs) pair.destroy();
    },
    stop() {
      server.close();
      relay.cut();
    },
  };
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ port: relay.targetPort, host: '127.0.0.1', noDelay: true });
    const pair = {
      isSilent: false,
      isForgotten: false,
      lastWords: undefined,
      destroy() {
        pairs.delete(pair);
        near.destroy();
        far.destroy();
      },
    };
    pairs.add(pair);
    relay.connections++;
    for (const socket of [near, far]) socket.on('error', pair.destroy).on('close', pair.destroy);
    let request: Buffer;
    near.on('data', (chunk) => {
      request = chunk;
      if (pair.lastWords?.every((word) => chunk.includes(word))) pair.isSilent = true;
      if (pair.isForgotten) near.resetAndDestroy();
      else if (!pair.isSilent) far.write(chunk);
    });
    far.on('data', (chunk) => {
      if (relay.repliesToCut > 0 && relay.isTarget(chunk, request)) {
        relay.repliesToCut--;
        pair.destroy();
      } else if (relay.delayMs > 0) setTimeout(() => near.write(chunk), relay.delayMs);
      else if (!pair.isSilent) near.write(relay.rewrite(chunk));
    });
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return relay;
}

/** Only the script answers with doubles. */
export const isScriptReply = (reply: Buffer) => reply.includes('\0\0');
