import { hash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { Redis } from 'ioredis';

const TOKEN = 'token-of-the-stand-in';
/** The scripts of @upstash/ratelimit start with this, which Redis refuses. */
const OWN_FLAG = '#!lua flags=allow-key-locking';

/** A stand-in for Upstash's REST API in front of a real Redis. `hooks.afterRun` may delay or drop a reply. */
export async function startUpstash(redisUrl: string) {
  const redis = new Redis(redisUrl).on('error', () => {});
  const commands: string[] = [];
  const digests = new Map<string, string>();
  const hooks: { afterRun?: (response) => unknown } = {};

  async function run([name, ...words], encoding) {
    const encoded = (value) => {
      if (Array.isArray(value)) return value.map(encoded);
      return Buffer.isBuffer(value) ? value.toString(String(value) === 'OK' ? 'utf8' : encoding) : value;
    };
    commands.push(name);
    if (name === 'eval' && words[0].includes(OWN_FLAG)) {
      const plain = words[0].replace(OWN_FLAG, '');
      digests.set(hash('sha1', words[0]), hash('sha1', plain));
      words[0] = plain;
    }
    if (name === 'evalsha') words[0] = digests.get(words[0]) ?? words[0];
    return redis.callBuffer(name, ...words.map(String)).then(
      (result) => ({ result: encoded(result) }),
      (error) => ({ error: error.message }),
    );
  }

  const server = createServer(async (request, response) => {
    const body = JSON.parse(await text(request));
    if (request.headers.authorization !== `Bearer ${TOKEN}`) {
      return response.writeHead(401).end('{"error":"Unauthorized"}');
    }
    const encoding = request.headers['upstash-encoding'] === 'base64' ? 'base64' : 'utf8';
    const isList = request.url === '/pipeline';
    const reply = await (isList ? Promise.all(body.map((each) => run(each, encoding))) : run(body, encoding));
    await hooks.afterRun?.(response);
    response.writeHead('error' in reply ? 400 : 200, { 'content-type': 'application/json' }).end(JSON.stringify(reply));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    access: { url: `http://127.0.0.1:${server.address().port}`, token: TOKEN },
    commands,
    hooks,
    stop() {
      server.close().closeAllConnections();
      redis.disconnect();
    },
  };
}
