import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Config } from '../../config/config.js';
import { statusOf, timeToFirstByte } from '../../http/ending.js';
import { NodeRequest, sendRefusal } from '../../http/node.js';
import type { Answer } from '../../http/types.js';
import { type SendError, sendLlmError, sendProblem } from '../problem.js';
import type { Runtime } from '../runtime.js';
import type { AccessLog } from './access-log.js';
import { readableEncodings } from './decoding.js';
import { Forwarding, withChanges } from './headers.js';
import { isMetered, ResponseMeter } from './metering.js';
import { Relay } from './relay.js';
import { routeFinder } from './routes.js';
import { screen } from './screen.js';
import { StaleRules } from './stale-rules.js';
import type { Upstream } from './upstream.js';

/** The reverse proxy under one version of the rules file: it screens, asks the limiter, and then refuses or relays. */
export class Gateway {
  readonly stale: StaleRules | undefined;
  readonly #runtime: Runtime;
  readonly #accessLog: AccessLog;
  readonly #routeFor: ReturnType<typeof routeFinder>;
  readonly #sendError: SendError;
  readonly #forwarding: Forwarding;
  readonly #timeoutMs: number;

  constructor(
    runtime: Runtime,
    config: Config,
    upstreams: ReadonlyMap<string, Upstream>,
    accessLog: AccessLog,
    previous?: Gateway,
  ) {
    const settings = config.gateway!;
    this.#runtime = runtime;
    this.#accessLog = accessLog;
    this.#forwarding = new Forwarding(config.clients);
    this.stale = StaleRules.of(config, settings, () => runtime.store.now(), previous?.stale);
    this.#timeoutMs = settings.timeout;
    this.#routeFor = routeFinder(config, upstreams);
    this.#sendError = config.errors === 'llm' ? sendLlmError : sendProblem;
  }

  handle(request: IncomingMessage, response: ServerResponse): void {
    try {
      const fault = screen(request);
      if (fault) this.#sendError(response, ...fault);
      else this.#decide(request, response);
    } catch (error) {
      this.#crashed(response, error);
    }
  }

  #decide(request: IncomingMessage, response: ServerResponse): void {
    const start = this.#accessLog.isOn ? this.#runtime.store.now() : undefined;
    const answer = this.#runtime.limiter.decide(new NodeRequest(request, response), undefined);
    if (answer instanceof Promise) {
      answer
        .then((decided) => this.#act(request, response, decided, start))
        .catch((error) => this.#crashed(response, error));
    } else this.#act(request, response, answer, start);
  }

  #act(request: IncomingMessage, response: ServerResponse, answer: Answer, start: number | undefined): void {
    const hasLeft = request.socket.destroyed || answer.abandoned;
    const { reservation } = answer;
    const meter = reservation?.charges.some(isMetered)
      ? new ResponseMeter(reservation, answer.request.body, response)
      : undefined;
    if (reservation || start !== undefined) {
      const onEnd = (): void => {
        meter?.settle(statusOf(response), this.#runtime.rules.onCost);
        void reservation?.end(statusOf(response));
        if (start !== undefined) this.#accessLog.write(request, response, answer, start, meter);
      };
      if (hasLeft) onEnd();
      else response.on('close', onEnd);
    }
    if (hasLeft) return;
    if (reservation?.isTimed) timeToFirstByte(response, reservation);
    if (!answer.refusal) this.#relay(request, response, answer, meter);
    else if (!(answer.refusal.mayServeStale && this.#serveStale(request, response, answer)))
      sendRefusal(response, answer);
  }

  #relay(request: IncomingMessage, response: ServerResponse, answer: Answer, meter: ResponseMeter | undefined): void {
    const sendError = this.#sendError;
    const route = this.#routeFor(request);
    if (!route || (route.headers && request.method === 'TRACE')) {
      answer.reservation?.stopTiming('unused');
      if (route) sendError(response, 501, "TRACE would show the upstream's own headers.", answer.headers);
      else sendError(response, 404, 'No upstream server is set for this request.', answer.headers);
      return;
    }
    let headers = this.#forwarding.headersFor(request, answer, route.upstream.ownHost);
    // Copies are told apart by the client's own key, so the cache sees the headers before that goes.
    const observer = this.stale?.observerFor(request, answer, headers);
    if (route.secrets)
      headers = withChanges(headers, { 'accept-encoding': readableEncodings(request.headers['accept-encoding']) });
    if (route.headers) headers = withChanges(headers, route.headers);
    if (meter) headers = withChanges(headers, meter.requestHeaders);
    // If the rules have read the body, all of it is in the request's buffer.
    const received: Buffer | undefined = answer.request.body && request.read();
    // A response may take minutes, and the parsed body is several times the size of its bytes.
    answer.request.body = undefined;
    new Relay(response, {
      route,
      timeoutMs: this.#timeoutMs,
      headers,
      body: meter?.body ?? received,
      limitHeaders: answer.headers,
      observer,
      meter,
      sendError,
    }).start();
  }

  #serveStale(request: IncomingMessage, response: ServerResponse, answer: Answer): boolean {
    const headers = this.#forwarding.headersFor(request, answer, this.#routeFor(request)?.upstream.ownHost);
    return this.stale?.serve(request, response, answer, headers) ?? false;
  }

  /** A fault of ours costs one request, not the process. */
  #crashed(response: ServerResponse, error: unknown): void {
    this.#runtime.log.error({ error: (error as Error).stack }, 'request failed');
    if (response.headersSent) response.destroy();
    else this.#sendError(response, 500, 'The gateway failed to handle this request.');
  }
}
