// Calls ShouldRateLimit over one HTTP/2 connection: as fast as `inFlight` callers can, or at `perSecond`.
import { serveRounds } from '../support/contenders.js';
import { applyLoad } from '../support/load.js';
import { unaryClient } from '../support/unary-client.js';

const { url, inFlight, perSecond, lateAfterMs } = JSON.parse(process.argv[2]);

const PATH = '/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit';
/** After gRPC's five bytes and a field's tag comes overall_code, where 1 is OK. */
const isAdmitted = (reply) => reply?.[6] === 1;

// Every field here is shorter than 128 bytes, so its length is one byte.
const field = (number, bytes) => String.fromCharCode(number * 8 + 2, bytes.length) + bytes;
const requests = Array.from({ length: 10_000 }, (_, i) => {
  const message = field(1, 'bench') + field(2, field(1, field(1, 'ip') + field(2, `10.0.${i >> 8}.${i & 255}`)));
  return Buffer.from(String.fromCharCode(0, 0, 0, 0, message.length) + message, 'latin1');
});

const client = unaryClient(url + PATH);

async function call(request) {
  if (!isAdmitted(await client.call(request))) throw new Error('A call was not admitted.');
}

serveRounds(async (seconds) => {
  const { calls, latencies, figures } = await applyLoad(call, { keys: requests, inFlight, perSecond, seconds });
  if (latencies) figures['% late'] = (100 * latencies.filter((ms) => ms > lateAfterMs).length) / calls;
  return { calls, figures };
});
