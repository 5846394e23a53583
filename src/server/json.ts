import type { IncomingMessage } from 'node:http';
import { BoundedBody } from '../common/bounded-body.js';
import { CUT_SHORT, Problem } from '../request/problem.js';
import { isFromAnotherPage } from './pages.js';

const utf8 = new TextDecoder('utf-8', { fatal: true });

export async function readJson(request: IncomingMessage, maxBytes: number): Promise<unknown> {
  // A page on another site can post a form to loopback without asking.
  if (isFromAnotherPage(request)) throw new Problem(403, 'This takes no calls from other web pages.');
  const body = await readBody(request, maxBytes);
  try {
    return JSON.parse(utf8.decode(body));
  } catch (error) {
    throw new Problem(400, `The body is not JSON. ${(error as Error).message}.`);
  }
}

function readBody(request: IncomingMessage, maxBytes: number): Promise<Uint8Array> {
  return new Promise((resolve, reject) => {
    const body = new BoundedBody(maxBytes);
    const tooLarge = (): Problem =>
      new Problem(413, `The body is larger than ${maxBytes / 1024} KiB. Send less in one call.`);
    request.on('data', (chunk: Buffer) => body.add(chunk) || reject(tooLarge()));
    request.on('end', () => resolve(body.bytes()!));
    request.on('error', () => reject(CUT_SHORT));
  });
}
