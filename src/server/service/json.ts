import type { IncomingMessage, ServerResponse } from 'node:http';
import { MAX_BODY_BYTES } from './bounds.js';
import { CallError } from './call-error.js';

const utf8 = new TextDecoder('utf-8', { fatal: true });

export async function readJson(request: IncomingMessage, maxBytes: number = MAX_BODY_BYTES): Promise<unknown> {
  // A page on another site can post a form to loopback without asking. No other caller sends this header.
  if (request.headers['sec-fetch-site'] === 'cross-site') {
    throw new CallError(403, 'The service takes no calls from pages of other sites.');
  }
  const body = await readBody(request, maxBytes);
  try {
    return JSON.parse(utf8.decode(body));
  } catch (error) {
    throw new CallError(400, `The body is not JSON. ${(error as Error).message}.`);
  }
}

function readBody(request: IncomingMessage, maxBytes: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    request.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size <= maxBytes) chunks.push(chunk);
      else reject(new CallError(413, `The body is larger than ${maxBytes / 1024} KiB. Send less in one call.`));
    });
    request.on('end', () => resolve(Buffer.concat(chunks)));
    request.on('error', () => reject(new CallError(400, 'The body was cut short.')));
  });
}

export function sendJson(response: ServerResponse, status: number, value: unknown, type = 'application/json'): void {
  const body = JSON.stringify(value);
  response.writeHead(status, ['content-type', type, 'content-length', String(Buffer.byteLength(body))]).end(body);
}
