import { asBytes, withoutBackslashes, withoutHex } from './escapes.js';
import { durationOf, numberOf, type TextFormat, textOf } from './fields.js';
import type { FieldKeys } from './named-fields.js';
import { CLIENT_LEFT } from './parsed-line.js';
import { endsInAddress } from './peers.js';
import { parseTime } from './time.js';

const pattern = (...fields: string[]): RegExp => new RegExp(fields.join(' '));
const { raw } = String;

const QUARTER_HOUR_MS = 900_000;
const ALB_CLIENT_LEFT = '460';

/** HAProxy does not name the headers that it captures, so `keys` gives their places, from 1. */
const haproxy = (keys: FieldKeys): TextFormat => ({
  name: 'haproxy',
  pattern: pattern(
    raw`^(?:<\d+>(?:1 )?)?(?:(?<logged>\d{4}-\S+) )?(?:[^"]{0,200}? )??(?<address>[\da-fA-F.:]+|unix):\d+`,
    raw`\[(?<start>[^\] ]+)\] \S+ \S+/\S+ (?:-?\d+/){4}\+?(?<duration>-?\d+) (?<status>-?\d+) \+?\d+ \S+ \S+`,
    raw`(?<ending>\S{2})\S* [\d/+]+ \d+/\d+(?: \{(?<captures>[^}]*)\})?(?: \{[^}]*\})? "(?<request>[^"]*)`,
  ),
  fields(line) {
    const durationMs = durationOf(line.duration, 1);
    const localTime = parseTime(`${line.start} +0000`);
    // HAProxy's own time has no zone, but syslog's or a runtime's may have. They then differ by the zone's offset.
    const offset = localTime + (durationMs ?? 0) - parseTime(textOf(line.logged ?? line.stamp) ?? '');
    return {
      start: localTime - (Math.round(offset / QUARTER_HOUR_MS) * QUARTER_HOUR_MS || 0),
      hasFractions: true,
      lacksZone: Number.isNaN(offset),
      durationMs,
      address: line.address,
      request: line.request,
      status: line.status === '-1' || /^C[RQCH]/.test(`${line.ending}`) ? CLIENT_LEFT : line.status,
      host: textOf(line.captures)?.split('|')[Number(keys.get('host')) - 1],
      header: (name) => textOf(line.captures)?.split('|')[Number(keys.get(`header:${name}`)) - 1],
    };
  },
  decode: (text) => withoutHex(text, /#([\dA-F]{2})/g),
});

/** At the edge, Envoy adds its peer to X-Forwarded-For. Elsewhere that holds whatever the client sent. */
export const envoyPeerOf = (...logged: unknown[]): string | undefined =>
  logged.map(textOf).find((hops) => hops !== undefined && endsInAddress(hops));

const ENVOY: TextFormat = {
  name: 'envoy',
  // Envoy escapes nothing, so a value ends only at a quote that a space follows. The optional fields are Istio's.
  pattern: pattern(
    raw`^\[(?<start>[^\] ]+)\] "(?<request>\S+ \S+ \S+)" (?<status>\d+) \S+(?: \S+ \S+ "[^"]*")?`,
    raw`\d+ \d+ (?<duration>\d+) \S+ "(?<hops>(?:[^"]|"(?! ))*)" "(?<agent>.*)" "(?<id>[^"]*)" "(?<host>[^"]*)"`,
    raw`"[^"]*"(?: \S+ \S+ \S+ (?<peer>\S+) \S+ \S+)?$`,
  ),
  fields: (line) => ({
    start: line.start,
    durationMs: durationOf(line.duration, 1),
    address: envoyPeerOf(line.hops, line.peer),
    request: line.request,
    host: line.host,
    status: numberOf(line.status) || CLIENT_LEFT,
    header: (name) => (name === 'user-agent' ? line.agent : name === 'x-request-id' && line.id),
  }),
};

const ALB: TextFormat = {
  name: 'alb',
  pattern: pattern(
    raw`^(?:https?|h2|grpcs|wss?) (?<end>\S+) \S+ (?<address>\S+):\d+ (?:\S+ ){4}(?<status>\S+) \S+ \S+ \S+`,
    raw`"(?<request>(?:[^"]|"(?! ))*)" "(?<agent>(?:[^"\\]|\\.)*)"(?: \S+ \S+ \S+ "[^"]*" "[^"]*" "[^"]*" \S+`,
    raw`(?<start>\d\S+))?`,
  ),
  fields: (line) => ({
    start: line.start,
    end: line.end,
    address: line.address,
    request: line.request,
    status: line.status === ALB_CLIENT_LEFT ? CLIENT_LEFT : line.status,
    header: (name) => name === 'user-agent' && line.agent,
  }),
  decode: (text) => withoutBackslashes(asBytes(text)),
};

export const textFormats = (keys: FieldKeys): TextFormat[] => [ENVOY, ALB, haproxy(keys)];

/** In a container, a server's messages share a log with its requests. */
const MESSAGES = [
  raw`^\d{4}/\d\d/\d\d [\d:]+ \[[a-z]+\] \d+#`, // nginx
  raw`^\[\w{3} \w{3} \d\d [\d:.]+ \d{4}\] \[`, // Apache
  raw`^\[[\d-]+ [\d:.]+\]\[\d+\]\[[a-z]+\]`, // Envoy
  raw`^(?:\S+\t)?(?:debug|info|warn|warning|error)\t`, // Istio
];
const MESSAGE = new RegExp(MESSAGES.join('|'));

export const isServerText = (line: string): boolean => MESSAGE.test(line);
