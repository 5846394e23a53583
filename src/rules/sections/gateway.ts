import { z } from 'zod';
import { DAY_MS } from '../../algorithms/units.js';
import {
  duration,
  either,
  field,
  isMapping,
  listenAddress,
  match,
  oneOrMany,
  readText,
  refuse,
  text,
  wholeNumber,
} from '../fields.js';

/** Gives the origin alone. */
const upstreamUrl = field({ type: 'string', examples: ['http://127.0.0.1:3000'] }, (value) => {
  const typed = readText(value);
  if (!/^https?:\/\//i.test(typed) || !URL.canParse(typed)) {
    refuse('Write a URL that starts with http:// or https://, such as http://127.0.0.1:3000.');
  }
  const { origin, href } = new URL(typed);
  if (href !== `${origin}/`) refuse(`Requests are forwarded as they came, so write only the server: ${origin}.`);
  return origin;
});

const route = z.strictObject({
  match: match.default({}).describe('The requests that go to this server. Default: all of them.'),
  url: upstreamUrl.describe('The server, with no path.'),
});

const routeForAll = upstreamUrl.transform((url): z.output<typeof route> => ({ match: {}, url }));

const upstreams = oneOrMany(either(isMapping, route, routeForAll)).refine(
  (routes) => routes.slice(0, -1).every((each) => Object.keys(each?.match ?? { unknown: true }).length > 0),
  'The first entry that matches takes the request, so give each but the last a match. The gateway does not balance load.',
);

const staleCache = z.strictObject({
  maxBytes: wholeNumber(1)
    .default(64 * 1024 * 1024)
    .describe('The most bytes of responses to keep. Default: 64 MiB.'),
  maxEntries: wholeNumber(1, 1_000_000).default(10_000).describe('The most responses to keep. Default: 10,000.'),
  maxAge: duration().default(3_600_000).describe('The oldest copy to serve. Default: 1h.'),
});

export const gatewaySection = z.strictObject({
  listen: listenAddress.describe('A port, or a host and a port. A port alone binds to loopback.'),
  upstream: upstreams.describe('The API to protect, or a list of { match, url } in which the first match wins.'),
  timeout: duration(DAY_MS)
    .default(60_000)
    .describe('How long an upstream may take to start its response, and a client may stall. Default: 60s.'),
  accessLog: text.optional().describe('stdout, or a file to append to, with one JSON line a request. Default: off.'),
  staleCache: staleCache.prefault({}).describe('Bounds the copies that rules with action: stale serve.'),
});

export type GatewayConfig = z.output<typeof gatewaySection>;
