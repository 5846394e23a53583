// The thread that `GrpcListener` starts. It speaks HTTP/2 and decides nothing. It must import little, since each of
// its frequent collections takes as long as its heap is large.
import { createServer, type Http2Session } from 'node:http2';
import type { AddressInfo, Socket } from 'node:net';
import { parentPort, workerData } from 'node:worker_threads';
import { GrpcCalls } from './calls.js';
import { CollectionPacer, letStreamsDieYoung } from './garbage.js';
import { Holdings } from './holdings.js';
import {
  type BindResult,
  batching,
  type FromThread,
  type RelayedCall,
  type ThreadSettings,
  type ToThread,
} from './protocol.js';

/** The most calls on one connection. HTTP/2 makes the caller queue any more. */
const MAX_CALLS_AT_ONCE = 4096;
/** Node's own bound is 10 MB for a connection, which a burst of sound calls can reach. `Holdings` has one for all. */
const MAX_SESSION_MB = 4096;
/** On a stop, how long calls and answers that are on the wire have to arrive. */
const LAST_ANSWERS_MS = 250;
const CHECK_EVERY_MS = 10;
const REPORT_EVERY_MS = 60_000;

const port = parentPort!;
const settings = workerData as ThreadSettings;
const relay = batching<RelayedCall>((batch) => port.postMessage(batch satisfies FromThread));
const calls = new GrpcCalls(settings, relay, reportBusy);
const sockets = new Set<Socket>();
const sessions = new Set<Http2Session>();
const pacer = new CollectionPacer();
const held = { bytes: 0 };
let reportedAt = -Infinity;
let drainTimer: NodeJS.Timeout | undefined;

const server = createServer({
  maxSessionMemory: MAX_SESSION_MB,
  settings: { maxConcurrentStreams: MAX_CALLS_AT_ONCE },
});
server.on('connection', (socket: Socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
server.on('session', (session) => {
  sessions.add(session.once('close', () => sessions.delete(session)));
  letStreamsDieYoung(session);
  const holdings = new Holdings(settings.bounds, held);
  session.on('stream', (stream, headers, _flags, namesAndValues: string[] = []) => {
    calls.accept({ stream, headers, namesAndValues, holdings });
    pacer.count(namesAndValues.length / 2);
  });
});

function reportBusy(): void {
  if (performance.now() < reportedAt + REPORT_EVERY_MS) return;
  reportedAt = performance.now();
  port.postMessage('busy' satisfies FromThread);
}

/** A graceful close also waits for each peer to close its connection, which a silent one never does. */
function drain(): void {
  calls.sayFarewell();
  server.close();
  for (const session of sessions) session.close();
  let quietMs = 0;
  drainTimer = setInterval(() => {
    quietMs = calls.areAnswered ? quietMs + CHECK_EVERY_MS : 0;
    if (quietMs >= LAST_ANSWERS_MS || (quietMs > 0 && sockets.size === 0)) close();
  }, CHECK_EVERY_MS);
}

function close(): void {
  clearInterval(drainTimer);
  for (const socket of sockets) socket.destroy();
  port.close();
}

/** Node can abort the whole process if a thread is cut short while it reads HTTP/2, so this one always runs out. */
function closeAfter(error: unknown): void {
  port.postMessage({ error: `${error}` } satisfies FromThread);
  server.close();
  close();
}

function serve(): void {
  process.on('uncaughtException', closeAfter);
  // A connection that cannot be accepted, as when no file descriptor is left, must not end the others.
  server.off('error', giveUp).on('error', () => {});
  port.postMessage({ port: (server.address() as AddressInfo).port } satisfies BindResult);
  port.on('message', (message: ToThread) => {
    if (message === 'drain') drain();
    else if (message === 'close') close();
    else for (const answer of message) calls.answer(answer);
  });
}

function giveUp({ code, message }: NodeJS.ErrnoException): void {
  port.postMessage({ code, message } satisfies BindResult);
}

server.on('error', giveUp).listen({ ...settings.address, backlog: settings.backlog }, serve);
