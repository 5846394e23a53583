// One request as each server would log it, written from the makers' descriptions of their formats.
import { caddy, combined, gateway, isoAt, T0 } from './samples.js';

const USUAL = {
  at: 0,
  ms: 2000,
  address: '192.0.2.1',
  method: 'GET',
  path: '/',
  query: '',
  host: 'api.test',
  status: 200,
  agent: 'Fetcher/1.0 (test)',
};

function completed(request) {
  const all = { ...USUAL, ...request };
  const target = all.query ? `${all.path}?${all.query}` : all.path;
  const bracketed = all.address.includes(':') ? `[${all.address}]` : all.address;
  return { ...all, target, bracketed, line: `${all.method} ${target} HTTP/1.1`, end: all.at + all.ms / 1000 };
}

const dateAndTime = (seconds) => isoAt(seconds).slice(0, 19).split('T');
const micro = (seconds) => isoAt(seconds).replace('Z', '000Z');
const commonTime = (seconds) => /\[(\S+)/.exec(combined(seconds))[1];
const combinedLine = (r, tail) =>
  combined(r.at, { address: r.address, request: `${r.method} ${r.target}`, status: r.status, tail });

const envoyJson = (r) => ({
  start_time: isoAt(r.at),
  method: r.method,
  response_code: r.status,
  response_flags: '-',
  duration: r.ms,
  downstream_remote_address: `${r.bracketed}:50112`,
});

const WRITERS = {
  combined: (r) => combinedLine(r, ` "-" "${r.agent}"`),
  'traefik-common': (r) => combinedLine(r, ` "-" "-" 7 "web@docker" "http://10.0.0.5:80" ${r.ms}ms`),
  gateway: ({ at, ms, address, method, target, host, status }) =>
    gateway(at, { address, method, path: target, host, status, durationMs: ms }),
  caddy: ({ end, ms, address, method, target, host, status, agent }) =>
    caddy(
      end,
      { remote_ip: address, method, uri: target, host, headers: { 'User-Agent': [agent] } },
      { status, duration: ms / 1000 },
    ),
  'nginx-json': (r) => ({
    msec: (T0 / 1000 + r.end).toFixed(3),
    remote_addr: r.address,
    request: r.line,
    host: r.host,
    status: String(r.status),
    request_time: (r.ms / 1000).toFixed(3),
    http_user_agent: r.agent,
  }),
  traefik: (r) => ({
    ClientAddr: `${r.bracketed}:50112`,
    ClientHost: r.address,
    DownstreamStatus: r.status,
    Duration: r.ms * 1e6,
    RequestAddr: r.host,
    RequestMethod: r.method,
    RequestPath: r.target,
    StartUTC: isoAt(r.at).replace('Z', '000000Z'),
    'request_User-Agent': r.agent,
    level: 'info',
    msg: '',
  }),
  cloudflare: (r) => ({
    ClientIP: r.address,
    ClientRequestHost: r.host,
    ClientRequestMethod: r.method,
    ClientRequestURI: r.target,
    ClientRequestUserAgent: r.agent,
    EdgeStartTimestamp: (T0 + r.at * 1000) * 1e6,
    EdgeEndTimestamp: (T0 + r.end * 1000) * 1e6,
    EdgeResponseStatus: r.status,
  }),
  haproxy: (r) =>
    `${isoAt(r.end)} lb haproxy[81]: ${r.address}:50112 [${commonTime(r.at)}.000] web app/one 0/0/1/9/${r.ms} ` +
    `${r.status} 512 - - ---- 1/1/0/0/0 0/0 {${r.host}|${r.agent}} "${r.line}"`,
  envoy: (r) =>
    `[${isoAt(r.at)}] "${r.line}" ${r.status} - 0 512 ${r.ms} 9 "${r.address}" "${r.agent}" "7f3a" "${r.host}" ` +
    '"10.0.0.5:80"',
  'envoy, in Istio': (r) =>
    `[${isoAt(r.at)}] "${r.line}" ${r.status} - via_upstream - "-" 0 512 ${r.ms} 9 "-" "${r.agent}" "7f3a" ` +
    `"${r.host}" "10.0.0.5:80" inbound|80|| 127.0.0.6:4100 10.0.0.5:80 ${r.bracketed}:50112 - default`,
  'envoy-json, in Istio': (r) => ({
    ...envoyJson(r),
    authority: r.host,
    path: r.target,
    user_agent: r.agent,
    x_forwarded_for: null,
  }),
  'envoy-json, in Envoy Gateway': (r) => ({
    ...envoyJson(r),
    ':authority': r.host,
    'x-envoy-origin-path': r.target,
    'user-agent': r.agent,
    'x-forwarded-for': r.address,
  }),
  alb: (r) =>
    `https ${micro(r.end)} app/web/1a2b ${r.address}:50112 10.0.0.5:80 0.000 0.009 0.000 ${r.status} ${r.status} 90 ` +
    `512 "${r.method} https://${r.host}:443${r.target} HTTP/1.1" "${r.agent}" TLS_AES_128_GCM_SHA256 TLSv1.3 ` +
    `arn:group "Root=1-2-3" "${r.host}" "arn:certificate" 0 ${micro(r.at)} "forward" "-" "-" "10.0.0.5:80" "200"`,
  w3c: (r) =>
    [...dateAndTime(r.end), r.method, r.path, r.query || '-', r.address, r.agent.replaceAll(' ', '+'), r.host]
      .concat(r.status, r.ms)
      .join(' '),
  cloudfront: (r) =>
    [...dateAndTime(r.end), 'FRA2', r.address, r.method, 'd1.cloudfront.test', r.path, r.status]
      .concat(r.agent.replaceAll(' ', '%20'), r.query || '-', r.host, (r.ms / 1000).toFixed(3))
      .join('\t'),
};

const DIRECTIVES = {
  w3c: [
    '#Software: Microsoft Internet Information Services 10.0',
    '#Fields: date time cs-method cs-uri-stem cs-uri-query c-ip cs(User-Agent) cs-host sc-status time-taken',
  ],
  cloudfront: [
    '#Version: 1.0',
    '#Fields: date time x-edge-location c-ip cs-method cs(Host) cs-uri-stem sc-status cs(User-Agent) cs-uri-query ' +
      'x-host-header time-taken',
  ],
};

export const FORMATS = Object.keys(WRITERS);

export function lineIn(format: string, request = {}): string {
  const line = WRITERS[format](completed(request));
  return typeof line === 'string' ? line : JSON.stringify(line);
}

export const logIn = (format: string, requests: object[]) => [
  ...(DIRECTIVES[format] ?? []),
  ...requests.map((request) => lineIn(format, request)),
];
