import { createParser, type EventSourceParser } from 'eventsource-parser';
import { isUsageChunk } from '../../costs/formats/chat-completions.js';
import type { Report } from '../../costs/report.js';

/** A closing event repeats the whole response, images included. A longer one is passed on unread. */
const MAX_EVENT_LENGTH = 16 * 1024 * 1024;
/** An empty line. A CR at the very end may yet be half of a CRLF. */
const EVENT_END = /(?:\r?\n|\r(?=[^\n])){2}/g;
const LONGEST_END = 4;

/** Reads server-sent events into a report, and can take the usage chunk out from among them. */
export class EventStream {
  readonly #parser: EventSourceParser;
  #hasReadUsageChunk = false;
  /** The start of an event, which cannot be passed on until it is known not to be the usage chunk. */
  #held = '';
  /** Its last characters. Searching only these keeps the cost of a long event linear. */
  #tail = '';

  constructor(report: Report) {
    this.#parser = createParser({
      maxBufferSize: MAX_EVENT_LENGTH,
      onEvent: ({ data }) => {
        this.#hasReadUsageChunk = isUsageChunk(report.readEvent(data));
      },
      onError: ({ type }) => type === 'max-buffer-size-exceeded' && this.#parser.reset(),
    });
  }

  read(text: string): void {
    this.#parser.feed(text);
  }

  /** Reads, and gives the events that are now whole, as they were written, less the usage chunk. */
  filter(text: string): string {
    const searched = this.#tail + text;
    let passed = '';
    let start = this.#tail.length;
    let lastEnd = 0;
    EVENT_END.lastIndex = 0;
    while (EVENT_END.test(searched)) {
      lastEnd = EVENT_END.lastIndex;
      passed += this.#unlessUsage(this.#held + searched.slice(start, lastEnd));
      this.#held = '';
      start = lastEnd;
    }
    this.#held += searched.slice(start);
    this.#tail = searched.slice(Math.max(lastEnd, searched.length - LONGEST_END));
    return this.#held.length > MAX_EVENT_LENGTH ? passed + this.#release() : passed;
  }

  /** Gives what `filter` still holds. */
  end(): string {
    const rest = this.#release();
    // Some servers leave out the last empty line.
    this.#parser.feed('\n\n');
    return this.#hasReadUsageChunk ? '' : rest;
  }

  #release(): string {
    const held = this.#held;
    this.#held = '';
    return this.#unlessUsage(held);
  }

  #unlessUsage(event: string): string {
    this.#hasReadUsageChunk = false;
    // The parser would wait to see whether an LF follows.
    this.#parser.feed(event.endsWith('\r') ? `${event}\n` : event);
    return this.#hasReadUsageChunk ? '' : event;
  }
}
