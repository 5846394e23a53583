import { z } from 'zod';
import { isMapping } from '../../common/arguments.js';
import { DAY_MS } from '../../common/units.js';
import {
  duration,
  either,
  field,
  listenAddress,
  match,
  oneOrMany,
  readHeaderName,
  readText,
  refuse,
  reporting,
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

/** The headers that frame a request or describe its connection. */
const GATEWAYS_OWN = /^(?:connection|content-length|expect|keep-alive|te|trailer|transfer-encoding|upgrade)$/;

const NAME_AND_VALUE = 'Give each header a name, a colon, a space and a value, as in X-API-Key: secret.';

function readHeader([typedName, typedValue]: [string, unknown]): [name: string, value: string] {
  // Without the space, the secret is a part of the name, so a mistake here names no header.
  if (typedValue === null) refuse(NAME_AND_VALUE);
  const name = readHeaderName(typedName);
  if (GATEWAYS_OWN.test(name)) refuse('The gateway sets this header itself. Remove it.', typedName);
  // The value names a variable that is not set, which has been reported already.
  if (typeof typedValue === 'symbol') refuse('', typedName);
  const value = readText(typedValue);
  return /^[ -~]+$/.test(value) ? [name, value] : refuse('Use printable ASCII, on one line.', typedName);
}

/** Gives the names in lower case. */
const headers = field({ type: 'object', additionalProperties: { type: ['string', 'number', 'boolean'] } }, (value) =>
  isMapping(value) ? Object.fromEntries(Object.entries(value).map(readHeader)) : refuse(NAME_AND_VALUE),
);

const route = z.strictObject({
  match: match.default({}).describe('The requests that go to this server. Default: all of them.'),
  url: upstreamUrl.describe('The server, with no path.'),
  headers: headers.optional().describe("They replace the client's, whose own API key is then not forwarded."),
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

/** Gives `stdout`, a path or nothing. A yes or a no must not be taken for the name of a file. */
const accessLog = field({ type: ['string', 'boolean'], examples: ['stdout', 'access.log'] }, (value) => {
  const typed = readText(value);
  if (/^(?:false|no|off|none)$/i.test(typed)) return undefined;
  if (/^stderr$/i.test(typed)) refuse('Write stdout, or the name of a file.');
  return /^(?:true|yes|on|-|(?:\/dev\/)?stdout)$/i.test(typed) ? 'stdout' : typed;
});

const gatewayKeys = z.strictObject({
  listen: listenAddress.describe('A port, or a host and a port. A port alone binds to loopback.'),
  upstream: upstreams.describe(
    'The API to protect, or a list of { match, url, headers } in which the first match wins.',
  ),
  timeout: duration(DAY_MS)
    .default(60_000)
    .describe('How long an upstream may take to start its response, and a client may stall. Default: 60s.'),
  accessLog: accessLog
    .optional()
    .describe('stdout, or a file to append to, with one JSON line a request. Default: off.'),
  staleCache: staleCache.prefault({}).describe('Bounds the copies that rules with action: stale serve.'),
});

const THIS_MACHINE = new Set(['127.0.0.1', 'localhost', '0.0.0.0', '::']);

export const gatewaySection = gatewayKeys
  .transform(
    reporting((gateway) => {
      const { host, port } = gateway.listen;
      const own = THIS_MACHINE.has(host) ? ['127.0.0.1', 'localhost'] : [host];
      if (!gateway.upstream.some(({ url }) => own.some((name) => url === `http://${name}:${port}`))) return gateway;
      return refuse('The gateway would forward to itself. Give it a port other than that of the API.', 'listen');
    }),
  )
  .describe('A reverse proxy that applies the rules in front of one or several HTTP APIs.');

export type GatewayConfig = z.output<typeof gatewaySection>;
