import { renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { readConfig } from '../../src/config/read.js';
import { eventually } from '../support/processes.js';
import { digest, fileWith } from '../support/rules.js';
import { useGateways } from './setup.js';

const startGateways = useGateways();

const [A, B, LISTED] = ['a', 'b', 'listed'].map(digest);

function saved(csv) {
  const file = fileWith(`rules: []\nclients: { keysFile: keys.csv, keys: [{ id: listed, sha256: "${LISTED}" }] }`);
  const path = join(dirname(file), 'keys.csv');
  if (csv !== undefined) writeFileSync(path, csv);
  return { file, path };
}

const CLEAN = `id,sha256,tier,region\nMüller,${A},pro,EU\n007,${B},,\n`;

test.each([
  ['clean', CLEAN],
  ['from Excel in Germany', `\uFEFFID;SHA256;Tier;Region\r\nMüller;${A};pro;EU\r\n;;;\r\n007;${B};;\r\n;;;\r\n`],
  ['with a separator line', `sep=;\r\nid;sha256;tier;region;"a,b"\r\nMüller;${A};pro;EU;1,5\r\n007;${B}`],
  ['as Unicode text', Buffer.from(`\uFEFF${CLEAN.replaceAll(',', '\t').replaceAll('\n', '\r\n')}`, 'utf16le')],
  ['with tabs', CLEAN.replaceAll(',', '\t')],
  ['with tabs and gaps', `tier\tregion\tid\tsha256\npro\tEU\tMüller\t${A}\n\t\t007\t${B}\n`],
  [
    'under a title and notes',
    `"API keys; id, tier and SHA-256\r\nExported 1.3.2026,,,\r\nsha256: ${A}\r\n,,,\r\n${CLEAN}`,
  ],
  ['with a row commented out', `${CLEAN}# gone,${digest('gone')},pro,EU\n`],
  ['that guards its zeros', CLEAN.replace('007', '"=""007"""')],
  [
    'with withdrawn keys',
    `id,sha256,tier,region,Revoked at,is_active,status\nMüller,${A},pro,EU,NULL,t,trial\n007,${B},,,0,,\n${['2026-01-01,t,', ',f,', ',,Revoked'].map((end) => `x,${digest(end)},,,${end}\n`).join('')}`,
  ],
  ['from an old Mac', CLEAN.replaceAll('\n', '\r')],
  ['from PostgreSQL', `id,sha256,tier,region\nMüller,\\x${A},pro,EU\n007,\\x${B},\\N,NULL\n`],
  ['with a comma in a name', `"Name, in full";id;sha256;tier;region\nA, B;Müller;${A};pro;EU\n;007;${B}`],
  [
    'typed, with more columns',
    `\n\nnote, Region, "SHA-256", tier, id \n"two\nlines, ""quoted""", EU, ${A.toUpperCase()}, pro, Müller\r\n\n5" disk,,${B},,007\n,,${B},,007`,
  ],
])('a file %s', async (_, csv) => {
  const { keys } = (await readConfig(saved(csv).file)).clients;
  expect([keys.size, keys.withDigest(A), keys.withDigest(B)]).toEqual([
    3,
    { id: 'Müller', tier: 'pro', region: 'EU', keyDigest: A },
    { id: '007', keyDigest: B },
  ]);
});

test.each([
  [undefined, [': The file cannot be read (ENOENT)']],
  ['\n', [': The file is empty']],
  ['acme,hunter2hunter2\n', [':1: No column is named id']],
  ['id,key\nacme,hunter2hunter2\n', [':1: No column is named sha256']],
  ['id,sha256,ID\n', [':1: Two columns are named id']],
  [
    `id,sha256,note\r\nacme,hunter2hunter2,"two\r\nlines"\r\n\r\n,${A}\r\n1.23457E+11,${B}\r\nother,${LISTED}\r\n`,
    [
      ":2: The sha256 is not valid. Write the key's digest",
      ':5: The row has no id',
      ':6: The id is a number',
      ':7: The sha256 is listed',
    ],
  ],
  [`a,${A}\nid,sha256\nb,${B}`, [':1: A key stands above the header']],
  [
    `Keys\n\nid,sha256,name,tier\n,,,\na,${A},Acme, Inc.,pro\n#b,${B}\n42.0,${B}\n1E+15,${B}\nb,${B},,#N/A`,
    [
      ':5: The row has more values',
      ':6: The row may be meant as a comment',
      ':7: The id is a number',
      ':8: The id is a number',
      ":9: The tier is a spreadsheet's error",
    ],
  ],
  [`id,sha256\nacme\0,${A}`, [':2: The id holds a line break or another control character']],
  [Buffer.from(CLEAN, 'latin1'), [':2: The id is not UTF-8 text']],
  [`id,sha256\na,${A}\n"b,${B}\nc,${digest('c')}\n`, [':3: The row that starts here']],
])('the mistakes in %j have their lines, and quote no value', async (csv, starts) => {
  const { file, path } = saved(csv);
  const { message } = await readConfig(file).catch((error) => error);
  expect(message.split('\n')).toEqual(starts.map((start) => expect.stringContaining(path + start)));
  expect(message).not.toContain('hunter2');
});

test('two gateways watch it, keep the counts, and keep the keys after a mistake', async () => {
  const { path } = saved(`id,sha256\nacme,${A}\n`);
  const { a, b } = await startGateways(`keysFile: "${path}", unknown: reject`);
  async function replace(csv, logged) {
    writeFileSync(`${path}.new`, csv);
    renameSync(`${path}.new`, path);
    await eventually(() => [a, b].every(({ logs }) => logs.some(({ msg }) => msg.startsWith(logged))));
  }
  expect([await a.brief('a'), await b.brief('b')]).toEqual(['200 1/2', '401']);
  await replace(`id,sha256,tier\nacme,${B},pro\n`, 'rules reloaded');
  expect([await a.brief('a'), await b.brief('b')]).toEqual(['401', '200 3/5']);
  await replace('', 'reload failed');
  expect(await a.brief('b')).toBe('200 2/5');
  await replace('id,sha256,tier\n', 'the keys file has no keys');
  await a.reload(`keysFile: "${path}", unknown: reject`);
  expect(await a.brief('b')).toBe('200 1/5');
});

test('attributes come from listed keys and from columns', async () => {
  const { path } = saved(`id,sha256,attr:Team\nann,${A},red\nbob,${B},blue\n`);
  const { a } = await startGateways(
    `keysFile: "${path}", keys: [{ id: cy, attrs: { Team: red }, sha256: "${LISTED}" }]`,
    {
      rules: 'rules: [{ name: team, by: attr:Team, limits: 5/d }]',
    },
  );
  expect([await a.brief('a'), await a.brief('listed'), await a.brief('b')]).toEqual(['200 4/5', '200 3/5', '200 4/5']);
  expect(a.logs.filter(({ msg }) => msg.includes('attr:'))).toEqual([]);
});
