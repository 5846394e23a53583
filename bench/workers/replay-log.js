// node replay-log.js FILE FORMAT LINES CLIENTS writes a gzipped access log: 500 requests a second, up to two seconds out
// of order, from clients of whom a few send most. It is the same on every run.
import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';

const [file, format, lines, clients] = process.argv.slice(2);
const START = Date.UTC(2025, 0, 1);
const AGENT = 'Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0';
const host = 'api.example.com';

const FORMATS = {
  combined({ time, address, method, path, status }) {
    const [, day, month, year, clock] = new Date(time).toUTCString().split(' ');
    const stamp = `${day}/${month}/${year}:${clock} +0000`;
    return `${address} - - [${stamp}] "${method} ${path} HTTP/1.1" ${status} 1532 "https://${host}/" "${AGENT}"`;
  },
  gateway({ time, ...request }) {
    const ended = new Date(time + 12).toISOString();
    return JSON.stringify({
      level: 'info',
      time: ended,
      msg: 'request',
      start: time,
      ...request,
      host,
      durationMs: 12,
    });
  },
  caddy({ time, address, method, path, status }) {
    const headers = { 'User-Agent': [AGENT], Accept: ['*/*'] };
    const request = { remote_ip: address, remote_port: '41342', proto: 'HTTP/2.0', method, host, uri: path, headers };
    const about = { level: 'info', ts: time / 1000, logger: 'http.log.access', msg: 'handled request' };
    return JSON.stringify({ ...about, request, duration: 0.012, size: 1532, status });
  },
};

let seed = 1;
function random() {
  seed = (seed * 48_271) % 2_147_483_647;
  return seed / 2_147_483_647;
}

function requestAt(line) {
  const client = Math.floor(random() ** 3 * clients);
  const kind = random();
  return {
    time: START + 2 * line - Math.floor(random() * 2000),
    address: `198.18.${client >> 8}.${client & 255}`,
    method: kind < 0.02 ? 'POST' : 'GET',
    path: kind < 0.02 ? '/login' : kind < 0.2 ? '/assets/app.js' : `/api/orders/${Math.floor(random() * 1e6)}`,
    status: kind < 0.005 ? 401 : 200,
  };
}

function* chunks(format, lines) {
  for (let done = 0; done < lines; done += 1000) {
    yield Array.from({ length: Math.min(1000, lines - done) }, (_, i) => `${format(requestAt(done + i))}\n`).join('');
  }
}

await pipeline(chunks(FORMATS[format], Number(lines)), createGzip({ level: 1 }), createWriteStream(file));
