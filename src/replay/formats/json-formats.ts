import { durationOf, type LineValues, type LogFormat, numberOf, textOf, valueNamed } from './fields.js';
import { GATEWAY } from './gateway.js';
import { nginxFields } from './nginx.js';
import { CLIENT_LEFT } from './parsed-line.js';
import { envoyPeerOf } from './text-formats.js';
import { CLOUDFRONT } from './w3c.js';

interface JsonFormat extends LogFormat {
  fits(values: LineValues): boolean;
}

const CADDY_LOGGER = 'http.log.access';
const CLOUDFLARE_HEADERS = new Map([
  ['user-agent', 'ClientRequestUserAgent'],
  ['referer', 'ClientRequestReferer'],
  ['x-requested-with', 'ClientXRequestedWith'],
]);

/** The first format that fits a line reads it. */
export const JSON_FORMATS: readonly JsonFormat[] = [
  GATEWAY,
  {
    name: 'caddy',
    // Caddy's error log describes failed requests a second time.
    fits: ({ request, logger }) =>
      (request as LineValues | undefined)?.remote_ip !== undefined &&
      (textOf(logger)?.startsWith(CADDY_LOGGER) ?? true),
    fields(line) {
      const request = line.request as LineValues;
      return {
        end: line.ts,
        hasFractions: typeof line.ts === 'number',
        durationMs: durationOf(line.duration, 1000),
        address: request.remote_ip,
        clientAddress: request.client_ip,
        method: request.method,
        path: request.uri,
        host: request.host,
        status: line.status,
        hasAllHeaders: true,
        header: (name) => valueNamed(request.headers, name),
      };
    },
  },
  {
    name: 'traefik',
    fits: (line) => 'RequestMethod' in line,
    fields(line) {
      // ClientHost is X-Forwarded-For if Traefik believed one, and otherwise ClientAddr without its port.
      const [peer, hops] = [textOf(line.ClientAddr), textOf(line.ClientHost)];
      const forwardedFor = peer?.replace(/^\[|\]?:\d+$/g, '') === hops ? undefined : hops;
      return {
        start: line.StartUTC ?? line.StartLocal,
        hasFractions: true,
        durationMs: durationOf(line.Duration, 1e-6),
        address: peer ?? hops,
        clientAddress: peer && forwardedFor?.split(',').at(-1),
        method: line.RequestMethod,
        path: line.RequestPath,
        host: line.RequestAddr ?? line.RequestHost,
        status: line.DownstreamStatus,
        header: (name) => valueNamed(line, `request_${name}`) ?? (name === 'x-forwarded-for' && forwardedFor),
      };
    },
  },
  {
    name: 'cloudflare',
    fits: (line) => 'ClientRequestMethod' in line,
    fields: (line) => ({
      start: line.EdgeStartTimestamp,
      end: line.EdgeEndTimestamp,
      address: line.ClientIP,
      method: line.ClientRequestMethod,
      path: line.ClientRequestURI ?? line.ClientRequestPath,
      host: line.ClientRequestHost,
      status: line.EdgeResponseStatus,
      header: (name) => valueNamed(line.RequestHeaders, name) ?? line[CLOUDFLARE_HEADERS.get(name) ?? ''],
    }),
  },
  {
    name: 'envoy-json',
    fits: (line) => 'start_time' in line && 'response_code' in line && 'response_flags' in line,
    fields(line) {
      // Envoy Gateway names a header's key as HTTP does, and Istio with underscores.
      const header = (name: string): unknown => line[name] ?? line[name.replaceAll('-', '_')];
      return {
        start: line.start_time,
        durationMs: durationOf(line.duration, 1),
        address: envoyPeerOf(header('x-forwarded-for'), line.downstream_remote_address),
        method: line.method,
        path: line.path === undefined ? line['x-envoy-origin-path'] : line.path,
        host: line.authority ?? line[':authority'],
        status: numberOf(line.response_code) || CLIENT_LEFT,
        header: (name) =>
          name === 'x-request-id' ? (line.request_id ?? line[name]) : name === 'user-agent' && header(name),
      };
    },
  },
  { ...CLOUDFRONT, fits: (line) => 'cs-method' in line },
  {
    name: 'nginx-json',
    fits: (line) => 'remote_addr' in line && (typeof line.request === 'string' || 'request_method' in line),
    fields: nginxFields,
  },
];

/** Caddy, Traefik and the gateway mix their own messages in. */
export const isServerMessage = (line: LineValues): boolean => 'level' in line && ('msg' in line || 'message' in line);
