import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import type { Transform } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import type { Report } from '../../costs/report.js';
import { afterDecoding, type BodySink, decoderFor } from './decoding.js';
import { EventStream } from './event-stream.js';

const NOT_JSON = /^(?:audio|image|video)\//i;

/** Reads a response into a report as it passes, and for a while after its client has left. */
export class ResponseMeter implements BodySink {
  readonly report: Report;
  /** Whether the client did not ask for the usage chunk of a stream. */
  hidesUsage = false;
  readonly #response: ServerResponse;
  readonly #utf8 = new StringDecoder();
  #decoder: Transform | undefined;
  #events: EventStream | undefined;
  #filters = false;
  #readsBody = false;
  /** Set once the client has left. */
  #onDone: (() => void) | undefined;

  constructor(report: Report, response: ServerResponse) {
    this.report = report;
    this.#response = response;
  }

  /** Whether the response has no more to say of its cost. */
  get isDone(): boolean {
    return this.report.hasEnded || this.report.isFinal;
  }

  /** Gives what the body must be written to. It removes the headers that will no longer hold. */
  start(headers: IncomingHttpHeaders): BodySink {
    const response = this.#response;
    const { 'content-type': type = '', 'content-encoding': encoding = 'identity' } = headers;
    this.report.readHeaders(headers);
    if (!this.report.needsBody || NOT_JSON.test(type)) return this;
    const decoder = decoderFor(`${encoding}`);
    if (!decoder && encoding !== 'identity') return this;
    if (/^text\/event-stream/i.test(type)) this.#events = new EventStream(this.report);
    this.#readsBody = true;
    this.#filters = this.#events !== undefined && this.hidesUsage;
    if (this.#filters) {
      delete headers['content-length'];
      delete headers['content-encoding'];
    }
    if (!decoder) return this;
    this.#decoder = decoder;
    if (!this.#filters) {
      decoder.on('data', (chunk) => this.#read(chunk));
      return afterDecoding(decoder, {
        write: (chunk) => this.#pass(chunk),
        end: () => this.end(),
        on: (...args) => this.on(...args),
      });
    }
    response.on('drain', () => decoder.resume());
    decoder.on('data', (chunk) => this.write(chunk) || decoder.pause());
    return decoder.on('end', () => this.end()).on('error', () => response.destroy());
  }

  write(chunk: Buffer): boolean {
    if (this.#filters) {
      const events = this.#events!.filter(this.#utf8.write(chunk));
      this.#tellIfDone();
      return events === '' || this.#pass(events);
    }
    const hasRoom = this.#pass(chunk);
    if (this.#readsBody) this.#read(chunk);
    return hasRoom;
  }

  end(): void {
    const rest = this.#events?.end();
    this.report.hasEnded = true;
    if (this.#onDone) this.#onDone();
    else this.#response.end(rest || undefined);
  }

  on(event: 'drain', listener: () => void): void {
    this.#response.on(event, listener);
  }

  /** The client has left. The rest is read as fast as it comes, until `onDone`. */
  readOn(onDone: () => void): void {
    this.#onDone = onDone;
    this.#response.emit('drain');
  }

  close(): void {
    this.#decoder?.destroy();
  }

  #pass(chunk: Buffer | string): boolean {
    return this.#onDone !== undefined || this.#response.write(chunk);
  }

  #read(chunk: Buffer): void {
    const text = this.#utf8.write(chunk);
    if (this.#events) this.#events.read(text);
    else this.report.readJson(text);
    this.#tellIfDone();
  }

  #tellIfDone(): void {
    // Not at once, since undici is in the middle of the chunk, and the response's end may be in it too.
    if (this.#onDone && this.isDone) queueMicrotask(this.#onDone);
  }
}
