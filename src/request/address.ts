import ipaddr from 'ipaddr.js';
import { ArgumentError } from '../common/arguments.js';
import { BoundedMap } from '../common/bounded-map.js';

export const DEFAULT_IPV6_PREFIX = 56;
/** Stands for the address where there is none, as on a Unix socket. */
const UNKNOWN_ADDRESS = 'unknown';

const MAPPED = '::ffff:';
const MAX_LENGTH = 100;
const MAX_CACHED = 10_000;

/** The address as a number, or -1 unless it is spelt in the one usual way. */
export function ipv4Number(text: string): number {
  let total = 0;
  let octet = -1;
  let dots = 0;
  for (let i = 0; i < text.length; i++) {
    const digit = text.charCodeAt(i) - 48;
    if (digit === -2 && octet >= 0) {
      total = total * 256 + octet;
      octet = -1;
      dots++;
    } else if (digit < 0 || digit > 9 || octet === 0) return -1;
    else octet = octet < 0 ? digit : octet * 10 + digit;
    if (octet > 255) return -1;
  }
  return dots === 3 && octet >= 0 ? total * 256 + octet : -1;
}

/** Parsing IPv6 takes microseconds, and a client's next request comes from the same address. */
function cached<Value>(compute: (text: string) => Value): (text: string) => Value {
  const known = new BoundedMap<string, Value>(MAX_CACHED);
  return (text) => known.getOrMake(text, compute);
}

const parseUnusual = cached((text): string | undefined => {
  const bare = text
    .trim()
    .replace(/^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$/, '$1$2')
    .replace(/%.*/, '');
  // Zeros in front are padding, as proxies write them, and not octal.
  const unpadded = bare.includes(':') ? bare : bare.replace(/\b0+(?=\d)/g, '');
  if (ipv4Number(unpadded) >= 0) return unpadded;
  return ipaddr.IPv6.isValid(bare) ? ipaddr.process(bare).toString() : undefined;
});

/** The one spelling of an address, without port, brackets or zone. Undefined if the text is not an address. */
export function parseAddress(text: string): string | undefined {
  const unmapped = text.startsWith(MAPPED) ? text.slice(MAPPED.length) : text;
  if (ipv4Number(unmapped) >= 0) return unmapped;
  return text.length > MAX_LENGTH ? undefined : parseUnusual(text);
}

const ipv6Number = cached((address): bigint | undefined =>
  ipaddr.IPv6.isValid(address)
    ? ipaddr.IPv6.parse(address).parts.reduce((sum, part) => (sum << 16n) | BigInt(part), 0n)
    : undefined,
);

/** Gives what an address is counted as: itself, or for IPv6 its network, such as `2001:db8::/56`. */
export function addressGrouper(ipv6Prefix: number): (address: string | undefined) => string {
  const networkOf = cached((address) => {
    if (ipv6Prefix === 128 || !ipaddr.IPv6.isValid(address)) return address;
    return `${ipaddr.IPv6.networkAddressFromCIDR(`${address}/${ipv6Prefix}`)}/${ipv6Prefix}`;
  });
  return (address = UNKNOWN_ADDRESS) => (address.includes(':') ? networkOf(address) : address);
}

export interface Range {
  readonly address: string;
  readonly prefix: number;
}

/** Reads an address or a CIDR range. */
export function parseRange(text: string): Range | undefined {
  const [, start = '', length] = /^([^/]*)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const address = parseAddress(start);
  if (address === undefined) return undefined;
  const bits = address.includes(':') ? 128 : 32;
  const mappedBits = bits === 32 && start.includes(':') ? 96 : 0;
  const prefix = length === undefined ? bits : Number(length) - mappedBits;
  return prefix >= 0 && prefix <= bits ? { address, prefix } : undefined;
}

/** A set of ranges. A lookup costs one probe for each prefix length in use, however many ranges there are. */
export class AddressRanges {
  readonly isEmpty: boolean;
  readonly #ipv4: [size: number, networks: Set<number>][];
  readonly #ipv6: [shift: bigint, networks: Set<bigint>][];

  constructor(ranges: readonly Range[]) {
    const ipv4 = new Map<number, Set<number>>();
    const ipv6 = new Map<bigint, Set<bigint>>();
    for (const { address, prefix } of ranges) {
      if (address.includes(':')) {
        const shift = BigInt(128 - prefix);
        ipv6.set(shift, (ipv6.get(shift) ?? new Set<bigint>()).add(ipv6Number(address)! >> shift));
      } else {
        const size = 2 ** (32 - prefix);
        ipv4.set(size, (ipv4.get(size) ?? new Set<number>()).add(Math.floor(ipv4Number(address) / size)));
      }
    }
    this.isEmpty = ranges.length === 0;
    this.#ipv4 = [...ipv4];
    this.#ipv6 = [...ipv6];
  }

  /** Takes what `parseAddress` gives. */
  has(address: string | undefined): boolean {
    if (this.isEmpty || address === undefined) return false;
    const ipv4 = ipv4Number(address);
    if (ipv4 >= 0) return this.#ipv4.some(([size, networks]) => networks.has(Math.floor(ipv4 / size)));
    const ipv6 = this.#ipv6.length > 0 ? ipv6Number(address) : undefined;
    return ipv6 !== undefined && this.#ipv6.some(([shift, networks]) => networks.has(ipv6 >> shift));
  }
}

const LOOPBACK = ['127.0.0.0/8', '::1'];
const NAMED_RANGES = new Map([
  ['loopback', LOOPBACK],
  ['localhost', LOOPBACK],
  ['private', [...LOOPBACK, '10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', 'fc00::/7']],
  ['unix', []],
]);

/** Reads one entry of `trustedProxies`. */
export function proxyRanges(entry: unknown): Range[] {
  const ranges = (NAMED_RANGES.get(String(entry)) ?? [String(entry)]).map(parseRange);
  if (ranges.every((range) => range !== undefined)) return ranges;
  throw new ArgumentError(
    'trustedProxies',
    entry,
    'Write an address, a range such as 10.0.0.0/8, loopback, private or unix.',
  );
}

export const TRUSTS_EVERYONE =
  'trustedProxies covers every address, so a client can choose its own. List only your proxies.';

/** The proxies whose `X-Forwarded-For` is believed. */
export class TrustedProxies {
  readonly isEmpty: boolean;
  /** Whether any client can pass for a proxy, and so choose its own address. */
  readonly isEveryone: boolean;
  readonly #ranges: AddressRanges;
  readonly #trustsUnixSockets: boolean;

  constructor(entries: readonly string[]) {
    const ranges = entries.flatMap(proxyRanges);
    this.isEmpty = entries.length === 0;
    this.isEveryone = ranges.some(({ prefix }) => prefix <= 1);
    this.#ranges = new AddressRanges(ranges);
    this.#trustsUnixSockets = entries.includes('unix');
  }

  has(peer: string | undefined): boolean {
    return peer === undefined ? this.#trustsUnixSockets : this.#ranges.has(peer);
  }

  /** The rightmost entry that is not trusted, given a trusted peer. Nothing to the left of a bad entry is believed. */
  clientBehind(peer: string | undefined, forwardedFor = ''): string | undefined {
    let client = peer;
    for (let end = forwardedFor.length; end > 0; ) {
      const comma = forwardedFor.lastIndexOf(',', end - 1);
      const entry = forwardedFor.slice(comma + 1, end).trim();
      end = comma;
      if (entry === '') continue;
      const hop = parseAddress(entry);
      if (hop === undefined || !this.#ranges.has(hop)) return hop ?? client;
      client = hop;
    }
    return client;
  }
}
