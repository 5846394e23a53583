import { once } from 'node:events';
import { constants } from 'node:http2';
import { connect } from 'node:net';
import { deflateSync, gzipSync } from 'node:zlib';
import { Client, credentials, Metadata, status } from '@grpc/grpc-js';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { HAS_KNOWN_TABLES, streamTablesOf } from '../../src/server/service/grpc/garbage.js';
import { fieldsOf, frame, grpcClient, rateLimitRequest, replyTo, SHOULD_RATE_LIMIT } from '../support/grpc.js';
import { eventually } from '../support/processes.js';
import { startServerProcess } from '../support/server.js';
import { startEnvoyService } from '../support/service.js';

const LIMIT = 100_000;
const PER_USER = ` [{ key: user, rate_limit: { unit: minute, requests_per_unit: ${LIMIT} } }]`;
const CHECK = '/grpc.health.v1.Health/Check';
const ANN = rateLimitRequest('edge', ['user=ann']);
const MESSAGE = Buffer.concat(ANN);

const compressed = (bytes: Buffer) => frame([bytes]).fill(1, 0, 1);
const remainingIn = (reply) => fieldsOf(reply[2][0])[3][0];

/** Calls reach the engine only after `release`. */
function holdCalls({ rules: { engine } }) {
  const consume = engine.consume.bind(engine);
  let release: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  const spy = vi.spyOn(engine, 'consume').mockImplementation((charges) => released.then(() => consume(charges)));
  return { release, untilHeld: (count) => eventually(() => spy.mock.calls.length >= count) };
}

function connectTo(url: string) {
  const client = grpcClient(url);
  onTestFinished(() => client.close());
  return client;
}

describe('a call', () => {
  it.each([0, 1, 2])('from @grpc/grpc-js is answered, under compression %i', async (algorithm) => {
    const { url } = await startEnvoyService(PER_USER, { service: 'token: sesame' });
    const options = { 'grpc.default_compression_algorithm': algorithm, 'grpc.enable_http_proxy': 0 };
    const client = new Client(new URL(url('grpc')).host, credentials.createInsecure(), options);
    onTestFinished(() => client.close());
    const call = (token: string) =>
      new Promise((resolve) => {
        const metadata = Metadata.fromHttp2Headers({ 'x-sluicegate-token': token });
        const deadline = Date.now() + 50_000;
        client.makeUnaryRequest(
          SHOULD_RATE_LIMIT,
          Buffer.concat,
          fieldsOf,
          ANN,
          metadata,
          { deadline },
          (error, reply) => resolve(error ?? reply),
        );
      });
    expect(remainingIn(await call('sesame'))).toBe(LIMIT - 1);
    expect(await call('other')).toMatchObject({
      code: status.UNAUTHENTICATED,
      details: 'Send the value of service.token as "Authorization: Bearer TOKEN" or X-Sluicegate-Token.',
    });
  });

  it('may come a byte at a time, and its text keeps every character', async () => {
    const { grpc, send } = await startEnvoyService(PER_USER);
    const stream = grpc.begin(SHOULD_RATE_LIMIT);
    for (const byte of frame(rateLimitRequest('edge', ['user=Zoë 🚀'])))
      await new Promise((resolve) => stream.write(Buffer.of(byte), resolve));
    expect(remainingIn(await replyTo(stream.end()))).toBe(LIMIT - 1);
    const descriptors = [{ entries: [{ key: 'user', value: 'Zoë 🚀' }] }];
    expect((await send('/json', { domain: 'edge', descriptors })).body.statuses[0].limitRemaining).toBe(LIMIT - 2);
  });

  const gzip = { 'grpc-encoding': 'gzip' };
  it.each([
    ['no message', Buffer.alloc(0), {}, status.UNIMPLEMENTED],
    ['two messages', Buffer.concat([frame(ANN), frame(ANN)]), {}, status.UNIMPLEMENTED],
    ['half a prefix', Buffer.alloc(3), {}, status.INTERNAL],
    ['less than its prefix says', frame(ANN).subarray(0, -1), {}, status.INTERNAL],
    ['a prefix of 4 GiB', Buffer.of(0, 255, 255, 255, 255), {}, status.RESOURCE_EXHAUSTED],
    ['an unknown method', frame(ANN), { ':path': '/other.Service/Call' }, status.UNIMPLEMENTED],
    ['a timeout that is none', frame(ANN), { 'grpc-timeout': 'soon' }, status.INTERNAL],
    ['an unknown compression', compressed(MESSAGE), { 'grpc-encoding': 'snappy' }, status.UNIMPLEMENTED],
    ['a compression that it does not name', compressed(gzipSync(MESSAGE)), {}, status.INTERNAL],
    ['another compression than it names', compressed(deflateSync(MESSAGE)), gzip, status.INTERNAL],
    ['a message that inflates too far', compressed(gzipSync(Buffer.alloc(1e6))), gzip, status.RESOURCE_EXHAUSTED],
    ['a health check that is none', frame([Buffer.of(0x0a, 0x20)]), { ':path': CHECK }, status.INTERNAL],
  ])('with %s is refused, and charges nothing', async (_, body, headers, code) => {
    const { grpc, warnings } = await startEnvoyService(PER_USER);
    await expect(replyTo(grpc.begin(SHOULD_RATE_LIMIT, headers).end(body))).rejects.toMatchObject({ code });
    expect([remainingIn(await grpc.call(SHOULD_RATE_LIMIT, ANN)), warnings()]).toEqual([LIMIT - 1, []]);
  });

  it('that is not gRPC gets 415, and the listener outlives what is not HTTP/2', async () => {
    const { grpc, runtime } = await startEnvoyService(PER_USER);
    for (const headers of [{ 'content-type': 'application/json' }, { ':method': 'GET' }, { ':method': 'HEAD' }]) {
      const [response] = await once(grpc.begin(SHOULD_RATE_LIMIT, headers).end(), 'response');
      expect(response[':status']).toBe(415);
    }
    const socket = connect(runtime.addresses.grpc).on('error', () => {});
    await new Promise((resolve) => socket.resume().end('GET / HTTP/1.1\r\nHost: a\r\n\r\n').on('close', resolve));
    expect(await grpc.call(CHECK, [])).toEqual({ 1: [1] });
  });

  it('ends at its deadline, even if it has not sent its message', async () => {
    const { grpc } = await startEnvoyService(PER_USER);
    const stream = grpc.begin(SHOULD_RATE_LIMIT, { 'grpc-timeout': '20m' });
    const closed = once(stream, 'close');
    await expect(replyTo(stream)).rejects.toMatchObject({ code: status.DEADLINE_EXCEEDED });
    await closed;
    const longest = { 'grpc-timeout': '99999999H' };
    expect(remainingIn(await grpc.call(SHOULD_RATE_LIMIT, ANN, longest))).toBe(LIMIT - 1);
  });

  it('that is cancelled while it is decided still counts, and its answer goes to no other call', async () => {
    const { grpc, runtime } = await startEnvoyService(PER_USER);
    const { release, untilHeld } = holdCalls(runtime);
    const cancelled = grpc.open(SHOULD_RATE_LIMIT, ANN);
    await untilHeld(1);
    cancelled.close(constants.NGHTTP2_CANCEL);
    const next = grpc.call(SHOULD_RATE_LIMIT, ANN);
    await untilHeld(2);
    release();
    expect(remainingIn(await next)).toBe(LIMIT - 2);
  });
});

describe('the listener', () => {
  it('gives each of many calls on several connections its own answer', async () => {
    const { url } = await startEnvoyService(PER_USER);
    const clients = [0, 1, 2].map(() => connectTo(url('grpc')));
    const costs = Array.from({ length: 6000 }, (_, i) => i + 1);
    const replies = costs.map((cost) => clients[cost % 3].shouldRateLimit('edge', [`user=${cost}`], cost));
    expect((await Promise.all(replies)).map(({ statuses }) => LIMIT - statuses[0].remaining)).toEqual(costs);
    expect(clients[0].session.remoteSettings.maxConcurrentStreams).toBe(4096);
  });

  it('refuses the calls that would hold too much, and counts exactly the others', async () => {
    const { grpc, runtime } = await startEnvoyService(PER_USER);
    const { release } = holdCalls(runtime);
    const large = Buffer.concat(rateLimitRequest('edge', ['user=ann', `other=${'x'.repeat(250_000)}`]));
    const body = compressed(gzipSync(large));
    const call = () => replyTo(grpc.begin(SHOULD_RATE_LIMIT, { 'grpc-encoding': 'gzip' }).end(body));
    const calls = Array.from({ length: 600 }, () => call().catch((error) => error));
    expect(await Promise.race(calls)).toMatchObject({ code: status.UNAVAILABLE });
    release();
    const admitted = (await Promise.all(calls)).filter(({ code }) => code !== status.UNAVAILABLE);
    expect(admitted.map(remainingIn).sort((a, b) => b - a)).toEqual(admitted.map((_, i) => LIMIT - 1 - i));
    expect(remainingIn(await call())).toBe(LIMIT - 1 - admitted.length);
  });

  it('opens again on its port if its thread fails, with the counts as they were', async () => {
    const started = once(process, 'worker');
    const { grpc, url, runtime, logs, warnings } = await startEnvoyService(PER_USER);
    const [thread] = await started;
    const { release, untilHeld } = holdCalls(runtime);
    const cutOff = grpc.open(SHOULD_RATE_LIMIT, ANN).on('error', () => {});
    const closed = new Promise((resolve) => cutOff.resume().on('close', resolve));
    await untilHeld(1);
    const answerToNoCall = [99, status.OK, ''];
    thread.postMessage([answerToNoCall]);
    await closed;
    await eventually(() => warnings().includes('listener reopened'));
    expect(logs.at(-2)).toMatchObject({ msg: 'listener failed', error: expect.stringContaining('TypeError') });
    release();
    expect(remainingIn(await connectTo(url('grpc')).call(SHOULD_RATE_LIMIT, ANN))).toBe(LIMIT - 2);
  });

  it('takes a new token at a reload', async () => {
    const { grpc, ask, rewrite } = await startEnvoyService(PER_USER);
    await rewrite('service: { listen: 0, grpc: 0, envoy: [limits.yaml], token: sesame }\nrules: []');
    await expect(ask('user=ann')).rejects.toMatchObject({ code: status.UNAUTHENTICATED });
    expect(remainingIn(await grpc.call(SHOULD_RATE_LIMIT, ANN, { authorization: 'Bearer sesame' }))).toBe(LIMIT - 1);
  });

  it('on a stop sends callers away, and answers the calls that are open', async () => {
    const { grpc, runtime } = await startEnvoyService(PER_USER);
    const { release, untilHeld } = holdCalls(runtime);
    const open = grpc.call(SHOULD_RATE_LIMIT, ANN);
    await untilHeld(1);
    const stopped = runtime.stop({ delayMs: 0, timeoutMs: 50_000 });
    await once(grpc.session, 'goaway');
    release();
    expect(remainingIn(await open)).toBe(LIMIT - 1);
    await stopped;
  });

  it('cuts off a call that is still open when the time for a stop is up', async () => {
    const { grpc, runtime } = await startEnvoyService(PER_USER);
    const { untilHeld } = holdCalls(runtime);
    const open = grpc.open(SHOULD_RATE_LIMIT, ANN).on('error', () => {});
    const closed = new Promise((resolve) => open.resume().on('close', resolve));
    await untilHeld(1);
    await runtime.stop({ delayMs: 0, timeoutMs: 10 });
    await closed;
    expect(open.rstCode).toBe(constants.NGHTTP2_CANCEL);
  });

  it('lets the command end on SIGTERM', async () => {
    const server = await startServerProcess('service: { grpc: 0 }\nrules: []');
    onTestFinished(() => server.stop());
    expect(await connectTo(server.url('grpc')).call(CHECK, [])).toEqual({ 1: [1] });
    server.child.kill('SIGTERM');
    expect(await server.exited).toBe(0);
  });

  it.runIf(HAS_KNOWN_TABLES)('finds where this Node lists the streams of a session', async () => {
    const { grpc } = await startEnvoyService(PER_USER);
    await grpc.call(CHECK, []);
    const stream = grpc.begin(CHECK).on('error', () => {});
    expect(streamTablesOf(grpc.session).streams.get(stream.id)).toBe(stream);
  });
});
