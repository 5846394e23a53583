import type { StoreError } from '../command.js';
import type { Call } from '../remote/batch.js';
import { answerCalls as answer } from './reply.js';
import { RequestWriter as Writer } from './request.js';

export { hasEntries, type Request } from './request.js';

const writers = new WeakMap<Call, Writer>();

export class RequestWriter extends Writer {
  override finish(time: number | undefined): ReturnType<Writer['finish']> {
    writers.set(this.calls[0]!, this);
    return super.finish(time);
  }
}

export function answerCalls(calls: readonly Call[], reply: Buffer, failure: () => StoreError): number {
  return answer(writers.get(calls[0]!)!, reply, failure);
}
