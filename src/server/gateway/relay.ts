import { type IncomingHttpHeaders, type ServerResponse, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import type { Dispatcher } from 'undici';
import { askForBody, hasBody } from '../../http/body.js';
import type { ProblemEncoder } from '../../http/dialects.js';
import { sendRefusal } from '../../http/node.js';
import type { HeaderList } from '../../http/types.js';
import { Problem } from '../../request/problem.js';
import type { Connection } from './connection.js';
import type { BodySink } from './decoding.js';
import { endToEnd, responseHeaders } from './headers.js';
import type { MeteredCall } from './metered-call.js';
import type { Passage } from './passage.js';
import type { Route } from './routes.js';
import { cutOffIfStalled } from './stall.js';
import { isHandshake, tunnel } from './upgrade.js';
import { Upload } from './upload.js';
import { rejectsOption } from './usage-option.js';

/** Sees an upstream's response as it passes. `end` is called only if the whole of it came. */
export interface ResponseObserver {
  start(status: number, headers: IncomingHttpHeaders): void;
  data?(chunk: Buffer): void;
  end?(): void;
}

interface UpstreamRequest {
  readonly headers: string[];
  /** The whole body, if it is at hand. */
  readonly body: Buffer | undefined;
}

export interface RelayOptions {
  readonly route: Route;
  readonly timeoutMs: number;
  readonly message: UpstreamRequest;
  /** The client's own, if `message` asks for a usage. It is sent if the upstream rejects that. */
  asWritten: UpstreamRequest | undefined;
  /** Added to the response, whether it is the upstream's or our own. */
  readonly limitHeaders: HeaderList;
  readonly observer: ResponseObserver | undefined;
  readonly passage: Passage;
  readonly metered: MeteredCall | undefined;
  readonly encode: ProblemEncoder;
}

/** Sending one of these twice has the effect of sending it once (RFC 9110, section 9.2.2). */
const IDEMPOTENT = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE', 'QUERY', 'PUT', 'DELETE']);
const TIMEOUTS = new Set(['UND_ERR_HEADERS_TIMEOUT', 'UND_ERR_CONNECT_TIMEOUT', 'ETIMEDOUT']);
const KEY_REFUSED = "The upstream server refused the gateway's key. The client's own is not at fault.";
const KEY_QUOTED = "The upstream server's error is withheld, since it may show the gateway's key.";
const KEY_ECHOED = "The upstream server's response is cut off, since it shows the gateway's key.";
const TOO_LATE = new Problem(504, 'The upstream server did not answer in time.');
const UNREACHABLE = new Problem(502, 'The upstream server could not be reached, or sent no valid response.');
const NO_BYTES = Buffer.alloc(0);
const PRINTABLE = /^[ -~]+$/;

/** Carries one admitted request to its upstream and the response back, each at the pace of its reader. */
export class Relay implements Dispatcher.DispatchHandler {
  readonly #response: ServerResponse;
  readonly #options: RelayOptions;
  #sink: BodySink;
  /** Undefined once the response is withheld, so that no copy of it is kept, or once the sink has taken it over. */
  #observer: ResponseObserver | undefined;
  #upload: Upload | undefined;
  /** Undefined once the upstream's part is over. */
  #connection: Connection | undefined;
  #hasPaused = false;

  constructor(response: ServerResponse, options: RelayOptions) {
    this.#response = response;
    this.#sink = response;
    this.#options = options;
    this.#observer = options.observer;
  }

  start(): void {
    const response = this.#response;
    const { req: request } = response;
    const { metered, message } = this.#options;
    const hangUp = (): void => this.#takeConnection()?.destroy();
    if (metered) metered.hangUp = hangUp;
    else response.on('close', hangUp);
    if (!message.body && hasBody(request)) {
      askForBody(response);
      this.#upload = new Upload(request, IDEMPOTENT.has(request.method!));
      cutOffIfStalled(response, this.#options.timeoutMs);
    }
    this.#send(this.#options.route.upstream.acquire());
  }

  /** undici calls it once it has a connection. */
  onRequestStart(): void {
    this.#options.passage.isSent = true;
    this.#options.metered?.onSent();
  }

  onRequestUpgrade(_: unknown, _status: number, received: IncomingHttpHeaders, socket: Socket): void {
    this.#takeConnection();
    const headers = endToEnd(received);
    this.#options.route.secrets?.removeFrom(headers);
    tunnel(this.#response, responseHeaders(headers, this.#options.limitHeaders), socket);
  }

  onResponseStart(_: unknown, status: number, received: IncomingHttpHeaders, statusText = ''): void {
    if (status < 200) return;
    const { route, metered, asWritten } = this.#options;
    const { secrets } = route;
    this.#options.asWritten = undefined;
    if (asWritten && rejectsOption(status) && !this.#response.closed) {
      this.#takeConnection()?.destroy();
      metered!.stopAskingForUsage();
      // A new relay, since this one is yet to hear that its request was destroyed.
      new Relay(this.#response, { ...this.#options, message: asWritten }).start();
      return;
    }
    metered?.onResponse(status);
    const headers = endToEnd(received);
    secrets?.removeFrom(headers);
    const begin = (): BodySink => this.#begin(status, secrets?.areIn(statusText) ? '' : statusText, headers);
    this.#observer?.start(status, headers);
    const encoding = secrets && received['content-encoding']?.toString();
    if (!secrets) this.#sink = begin();
    else if (status < 400) this.#sink = secrets.watch(encoding, this.#observed(begin()), () => this.#cutOff());
    else if (status === 401) {
      // It quotes a part of the key, which no search would find.
      this.#takeConnection()?.destroy();
      this.#withhold(status, KEY_REFUSED);
    } else this.#sink = secrets.screen(encoding, begin, () => this.#withhold(status, KEY_QUOTED));
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    if (!this.#connection) return;
    this.#observer?.data?.(chunk);
    if (this.#sink.write(chunk)) return;
    controller.pause();
    if (this.#hasPaused) return;
    this.#hasPaused = true;
    this.#sink.on('drain', () => this.#connection && controller.resume());
    if (!this.#upload) cutOffIfStalled(this.#response, this.#options.timeoutMs);
  }

  onResponseEnd(_: unknown, trailers: IncomingHttpHeaders): void {
    const connection = this.#takeConnection();
    if (!connection) return;
    this.#options.route.upstream.release(connection);
    this.#options.route.secrets?.removeFrom(trailers);
    if (this.#response.chunkedEncoding) this.#response.addTrailers(trailers);
    this.#options.metered?.meter.report.readHeaders(trailers);
    this.#sink.end();
    this.#observer?.end?.();
  }

  onResponseError(_: unknown, error: NodeJS.ErrnoException): void {
    const connection = this.#takeConnection();
    if (!connection) return;
    connection.destroy();
    // The other idle connections are older still. A new one cannot be stale, so there is one retry at most.
    if (connection.wasStale(error) && this.#isRepeatable()) this.#send(this.#options.route.upstream.connect());
    // A 304 may state the length of the body that it leaves out, which undici reports as a failure.
    else if (this.#response.statusCode === 304) this.#response.end();
    else this.#fail(error);
  }

  /** Sends the response's head, and gives what its body must be written to. */
  #begin(status: number, statusText: string, headers: IncomingHttpHeaders): BodySink {
    const response = this.#response;
    const sink = this.#options.metered?.meter.start(headers) ?? response;
    const reason = statusText === STATUS_CODES[status] || PRINTABLE.test(statusText) ? statusText : undefined;
    response.writeHead(status, reason, responseHeaders(headers, this.#options.limitHeaders));
    // A stream's first event may be long in coming, and its client waits for the headers.
    if (headers['content-length'] === undefined) response.write(NO_BYTES);
    return sink;
  }

  /** Moves the observer to this sink, so that it keeps no copy of what is stopped on the way there. */
  #observed(sink: BodySink): BodySink {
    const observer = this.#observer;
    this.#observer = undefined;
    if (!observer) return sink;
    return {
      write(chunk) {
        observer.data?.(chunk);
        return sink.write(chunk);
      },
      end() {
        sink.end();
        observer.end?.();
      },
      on: (event, listener) => sink.on(event, listener),
    };
  }

  #cutOff(): void {
    this.#takeConnection()?.destroy();
    this.#fail(new Error(KEY_ECHOED));
  }

  #withhold(status: number, reason: string): void {
    const { route, limitHeaders, encode } = this.#options;
    this.#observer = undefined;
    route.upstream.logFailure(new Error(reason));
    sendRefusal(this.#response, encode(new Problem(status, reason, { title: STATUS_CODES[status] })), limitHeaders);
  }

  #send(connection: Connection): void {
    const { req: request } = this.#response;
    this.#connection = connection;
    connection.dispatch(
      {
        method: request.method!,
        path: request.url!,
        headers: this.#options.message.headers,
        body: this.#options.message.body ?? this.#upload?.start() ?? null,
        upgrade: isHandshake(request) ? 'websocket' : null,
        headersTimeout: this.#options.timeoutMs,
      },
      this,
    );
  }

  #takeConnection(): Connection | undefined {
    const connection = this.#connection;
    this.#connection = undefined;
    return connection;
  }

  #isRepeatable(): boolean {
    return IDEMPOTENT.has(this.#response.req.method!) && (this.#upload?.canRestart ?? true);
  }

  #fail(error: NodeJS.ErrnoException): void {
    const response = this.#response;
    const { route, limitHeaders, encode, metered } = this.#options;
    route.upstream.logFailure(error);
    metered?.onUpstreamError(TIMEOUTS.has(error.code!));
    // Only a broken connection can tell the client that what it has so far is not the whole response.
    if (response.headersSent) response.destroy();
    else sendRefusal(response, encode(TIMEOUTS.has(error.code!) ? TOO_LATE : UNREACHABLE), limitHeaders);
  }
}
