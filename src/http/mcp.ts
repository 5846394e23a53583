import { isMapping, listOf } from '../common/arguments.js';
import { TOOL_METHOD } from '../request/calls.js';
import type { Problem } from '../request/problem.js';
import type { Refusal } from './dialects.js';
import { asciiJson } from './labels.js';
import { seconds } from './seconds.js';

/** MCP's SDK throws at any other, and the model never learns why. */
export const TOOL_REFUSAL_STATUS = 200;
/** The first of the codes that JSON-RPC leaves to servers. */
const SERVER_ERROR = -32_000;

const awaitsReply = (message: unknown): message is { id: string | number; method: unknown } =>
  isMapping(message) && 'method' in message && (typeof message.id === 'string' || Number.isFinite(message.id));

/**
 * Turns a limit's refusal into a tool's failure, which the model reads. A client waits for ever for a request that has
 * no reply, so each of a batch gets one. `isOwnText` says that the rule's `message` has replaced the wait.
 */
export function asToolFailure(usual: Refusal, problem: Problem, sent: unknown, isOwnText: boolean): Refusal {
  const requests = listOf(sent).filter(awaitsReply);
  if (requests.length === 0) return usual;
  const { retryAfterMs = Infinity } = problem.details;
  const isBatch = requests.length > 1;
  const text = asciiJson(
    [
      isBatch ? 'No call of this batch was run.' : 'The tool was not run.',
      problem.detail,
      isOwnText && retryAfterMs < Infinity && `Try again in ${seconds(retryAfterMs)} s.`,
      isBatch && retryAfterMs === Infinity && 'Send fewer calls at once.',
    ]
      .filter(Boolean)
      .join(' '),
  );
  const replies = requests.map(({ id, method }) => {
    const outcome =
      method === TOOL_METHOD
        ? `"result":{"content":[{"type":"text","text":${text}}],"isError":true}`
        : `"error":{"code":${SERVER_ERROR},"message":${text}}`;
    return `{"jsonrpc":"2.0","id":${typeof id === 'string' ? asciiJson(id) : id},${outcome}}`;
  });
  const body = Array.isArray(sent) ? `[${replies}]` : replies[0]!;
  return { status: TOOL_REFUSAL_STATUS, headers: usual.headers, body, type: 'application/json' };
}
