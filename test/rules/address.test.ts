import { BlockList } from 'node:net';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { AddressRanges, addressGrouper, parseAddress, parseRange, TrustedProxies } from '../../src/request/address.js';

test.each([
  ['203.0.113.7', ['203.0.113.7', ' 203.0.113.7 ', '203.0.113.7:50001', '203.000.113.007']],
  ['203.0.113.7', ['::ffff:203.0.113.7', '::FFFF:cb00:7107', '[::ffff:203.0.113.7]:1', '0:0:0:0:0:ffff:203.0.113.7']],
  [
    '2001:db8::1',
    ['2001:DB8:0:0:0:0:0:1', '2001:0db8::0001', '[2001:db8::1]', '[2001:db8::1]:443', '2001:db8::1%eth0'],
  ],
  [undefined, ['', 'unknown', '1.2.3', '1.2.3.4.5', '1.2.3.256', '1..2.3', '0x7f.0.0.1', '2130706433', '1::2::3']],
])('%s', (address, spellings) => {
  expect(spellings.map(parseAddress)).toEqual(spellings.map(() => address));
});

test('IPv6 clients are grouped by network', () => {
  const addresses = ['2001:db8:0:ff::1', '2001:db8:0:100::1', '203.0.113.7', undefined];
  expect(addresses.map(addressGrouper(56))).toEqual(['2001:db8::/56', '2001:db8:0:100::/56', '203.0.113.7', 'unknown']);
  expect(addressGrouper(64)('2001:db8:0:ff::1')).toBe('2001:db8:0:ff::/64');
  expect(addressGrouper(128)('2001:db8::1')).toBe('2001:db8::1');
});

test.each([
  [
    'ipv4',
    32,
    fc.array(fc.constantFrom(0, 1, 128, 255), { minLength: 4, maxLength: 4 }).map((parts) => parts.join('.')),
  ],
  ['ipv6', 128, fc.array(fc.constantFrom('1', '8000'), { minLength: 8, maxLength: 8 }).map((parts) => parts.join(':'))],
])("%s ranges agree with Node's BlockList", (family, bits, address) => {
  const property = fc.property(
    fc.array(fc.tuple(address, fc.nat(bits)), { maxLength: 4 }),
    address,
    (subnets, asked) => {
      const reference = new BlockList();
      for (const [start, prefix] of subnets) reference.addSubnet(start, prefix, family);
      const ranges = new AddressRanges(subnets.map((subnet) => parseRange(subnet.join('/'))));
      expect(ranges.has(parseAddress(asked))).toBe(reference.check(asked, family));
    },
  );
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('a mapped range is an IPv4 range', () => {
  expect(parseRange('::ffff:10.0.0.0/104')).toEqual({ address: '10.0.0.0', prefix: 8 });
});

test.each([
  [undefined, '10.0.0.1'],
  ['203.0.113.7', '203.0.113.7'],
  ['198.51.100.1, 203.0.113.7:50001, 10.0.0.2', '203.0.113.7'],
  ['203.0.113.7,, 10.0.0.2,', '203.0.113.7'],
  ['198.51.100.1, unknown, 10.0.0.2', '10.0.0.2'],
  ['10.0.0.3, 10.0.0.2', '10.0.0.3'],
  [',', '10.0.0.1'],
])('the client behind %j is %s', (forwardedFor, client) => {
  expect(new TrustedProxies(['10.0.0.0/8']).clientBehind('10.0.0.1', forwardedFor)).toBe(client);
});

test('named ranges', () => {
  const peers = ['127.0.0.2', '::1', '192.168.1.1', '203.0.113.7', undefined];
  const trusted = (entry) => peers.filter((peer) => new TrustedProxies([entry]).has(peer));
  expect(['loopback', 'private', 'unix'].map(trusted)).toEqual([peers.slice(0, 2), peers.slice(0, 3), [undefined]]);
});
