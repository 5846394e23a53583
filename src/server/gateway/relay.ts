import { type IncomingHttpHeaders, type IncomingMessage, type ServerResponse, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { PassThrough } from 'node:stream';
import type { Dispatcher } from 'undici';
import { sendProblem } from '../problem.js';
import { endToEnd, hasBody, responseHeaders } from './headers.js';
import type { Recorder } from './stale-cache.js';
import { isHandshake, tunnel } from './upgrade.js';
import type { Upstream } from './upstream.js';

const NO_BYTES = Buffer.alloc(0);
const CLIENT_LEFT = new Error('The client left.');
const TIMEOUTS = new Set(['UND_ERR_HEADERS_TIMEOUT', 'UND_ERR_CONNECT_TIMEOUT', 'ETIMEDOUT']);
const PRINTABLE = /^[ -~]+$/;

/** Carries one admitted request to its upstream and the response back, each at the pace of its reader. */
export class Relay implements Dispatcher.DispatchHandler {
  readonly #request: IncomingMessage;
  readonly #response: ServerResponse;
  readonly #upstream: Upstream;
  readonly #limitHeaders: readonly string[];
  readonly #recorder: Recorder | undefined;
  #controller: Dispatcher.DispatchController | undefined;
  #isOver = false;
  #hasPaused = false;
  #isWatchingClient = false;

  constructor(
    request: IncomingMessage,
    response: ServerResponse,
    upstream: Upstream,
    limitHeaders: readonly string[],
    recorder: Recorder | undefined,
  ) {
    this.#request = request;
    this.#response = response;
    this.#upstream = upstream;
    this.#limitHeaders = limitHeaders;
    this.#recorder = recorder;
  }

  send(headers: string[]): void {
    const { method, url } = this.#request;
    const upgrade = isHandshake(this.#request) ? 'websocket' : null;
    this.#response.on('close', () => this.#cancel());
    const body = hasBody(this.#request) ? this.#upload() : null;
    this.#upstream.pool.dispatch({ method: method!, path: url!, headers, body, upgrade }, this);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.#isOver) controller.abort(CLIENT_LEFT);
  }

  onRequestUpgrade(_: unknown, _status: number, headers: IncomingHttpHeaders, socket: Socket): void {
    this.#isOver = true;
    tunnel(this.#response, responseHeaders(endToEnd(headers), this.#limitHeaders), socket);
  }

  onResponseStart(_: unknown, status: number, received: IncomingHttpHeaders, statusText = ''): void {
    if (status < 200) return;
    const response = this.#response;
    const headers = endToEnd(received);
    this.#recorder?.start(status, headers);
    const reason = statusText === STATUS_CODES[status] || PRINTABLE.test(statusText) ? statusText : undefined;
    response.writeHead(status, reason, responseHeaders(headers, this.#limitHeaders));
    // A 304 may state the length of the body that it leaves out, which undici then reports as a failure.
    if (status === 304) this.onResponseEnd(_, {});
    // A stream's first event may be long in coming, and its client waits for the headers.
    else if (headers['content-length'] === undefined) response.write(NO_BYTES);
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    this.#recorder?.data?.(chunk);
    if (this.#response.write(chunk)) return;
    controller.pause();
    if (this.#hasPaused) return;
    this.#hasPaused = true;
    this.#response.on('drain', () => controller.resume());
    this.#watchClient();
  }

  onResponseEnd(_: unknown, trailers: IncomingHttpHeaders): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#recorder?.end?.();
    if (this.#response.chunkedEncoding) this.#response.addTrailers(trailers);
    this.#response.end();
  }

  onResponseError(_: unknown, error: NodeJS.ErrnoException): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#upstream.failed(error);
    // Only a broken connection can tell the client that what it has so far is not the whole response.
    if (this.#response.headersSent) this.#response.destroy();
    else if (TIMEOUTS.has(error.code!)) this.#fail(504, 'The upstream server did not answer in time.');
    else this.#fail(502, 'The upstream server could not be reached, or sent no valid response.');
  }

  /** Closes the upstream request, if it is still under way. */
  #cancel(): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#controller?.abort(CLIENT_LEFT);
  }

  #fail(status: number, detail: string): void {
    sendProblem(this.#response, status, detail, this.#limitHeaders);
  }

  /**
   * undici destroys the body when the upstream fails or answers early. It gets a stream of its own, so that the
   * rest of the upload can be read and dropped, and a client that sends before it reads still gets its answer.
   */
  #upload(): PassThrough {
    const request = this.#request;
    if (request.headers.expect !== undefined && request.httpVersion === '1.1') this.#response.writeContinue();
    this.#watchClient();
    const body = new PassThrough();
    body.on('error', () => {}).on('close', () => request.unpipe(body).resume());
    return request.pipe(body);
  }

  /** A client that stops sending or reading must not hold an upstream connection for ever. A quiet stream may. */
  #watchClient(): void {
    if (this.#isWatchingClient) return;
    this.#isWatchingClient = true;
    const [request, response] = [this.#request, this.#response];
    response.setTimeout(this.#upstream.timeoutMs, () => {
      if (response.writableLength > 0 || (!request.complete && !request.isPaused())) response.destroy();
    });
  }
}
