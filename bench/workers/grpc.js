// Calls ShouldRateLimit over one HTTP/2 connection: as fast as `inFlight` callers can, or at `perSecond`.
import { connect } from 'node:http2';
import { setTimeout as pause } from 'node:timers/promises';
import { drive } from '../support/load.js';
import { percentile } from '../support/rounds.js';

const { url, inFlight, perSecond, seconds } = JSON.parse(process.argv[2]);

const HEADERS = {
  ':method': 'POST',
  ':path': '/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit',
  'content-type': 'application/grpc',
  te: 'trailers',
};
/** After gRPC's five bytes and a field's tag comes overall_code, where 1 is OK. */
const isAdmitted = (reply) => reply?.[6] === 1;

// Every field here is shorter than 128 bytes, so its length is one byte.
const field = (number, bytes) => String.fromCharCode(number * 8 + 2, bytes.length) + bytes;
const requests = Array.from({ length: 10_000 }, (_, i) => {
  const message = field(1, 'bench') + field(2, field(1, field(1, 'ip') + field(2, `10.0.${i >> 8}.${i & 255}`)));
  return Buffer.from(String.fromCharCode(0, 0, 0, 0, message.length) + message, 'latin1');
});

const session = connect(url);
const call = (request) =>
  new Promise((resolve, reject) => {
    let reply;
    session
      .request(HEADERS)
      .on('data', (chunk) => (reply ??= chunk))
      .on('end', () => (isAdmitted(reply) ? resolve() : reject(new Error('A call was not admitted.'))))
      .end(request);
  });

/** Times each call from when it was due, so that a stall counts against every call that it held up. */
async function atSteadyRate(seconds) {
  const startedAt = performance.now();
  const timings = [];
  while (timings.length < perSecond * seconds) {
    const dueAt = startedAt + (timings.length * 1000) / perSecond;
    if (dueAt > performance.now()) await pause(1);
    else timings.push(call(requests[timings.length % requests.length]).then(() => performance.now() - dueAt));
  }
  const sorted = Float64Array.from(await Promise.all(timings)).sort();
  const speed = (sorted.length * 1000) / (performance.now() - startedAt);
  return {
    calls: sorted.length,
    figures: { 'per second': speed, 'p50 ms': percentile(sorted, 0.5), 'p99 ms': percentile(sorted, 0.99) },
  };
}

// The first calls wait for this process's own compiler.
const warmUp = await drive(call, { keys: requests, inFlight, seconds: 1 });
const { calls, figures } = await (perSecond
  ? atSteadyRate(seconds)
  : drive(call, { keys: requests, inFlight, seconds }));
session.close();
console.log(JSON.stringify({ calls: warmUp.calls + calls, figures }));
