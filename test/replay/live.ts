import { text } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { vi } from 'vitest';
import { ManualScheduler, realTimers } from '../../src/common/scheduler.js';
import { replay } from '../../src/replay/replay.js';
import { open, startApi } from '../gateway/setup.js';
import { digest } from '../support/rules.js';
import { startServer } from '../support/server.js';
import { fileOf, rulesOf, T0 } from './samples.js';

export const CLIENTS = ['ada', 'bo', 'cy'];
const clients = {
  keys: CLIENTS.map((id) => ({
    id,
    sha256: digest(id),
    attrs: { team: id === 'cy' ? 'blue' : 'red', token: 'hidden' },
  })),
};

/** `at`, `ms` and `patience` are milliseconds: when it is sent, how long the provider takes, and when its client leaves. */
const USUAL_CALL = { at: 0, client: 'ada', model: 'large', max: 2000, ms: 1000, status: 200, input: 10, output: 50 };

const bodyOf = (call) =>
  call.body ??
  JSON.stringify({ model: call.model, max_tokens: call.max, messages: [{ role: 'user', content: 'Hello.' }] });

function answer(response, { status, model, input, output }) {
  const usage = { prompt_tokens: input, completion_tokens: output };
  response.writeHead(status, { 'content-type': 'application/json', 'x-cost': output });
  response.end(JSON.stringify(status === 200 ? { model, usage } : { error: {} }));
}

/** Makes the calls through a real gateway, whose clock moves on only when every call has come to rest. */
export async function live(rules, given) {
  const calls = given.map((call) => ({ ...USUAL_CALL, ...call }));
  const time = new ManualScheduler();
  time.advanceTo(T0);
  const timers = vi.spyOn(realTimers, 'after').mockImplementation((ms, run) => time.after(ms, run));
  let [sent, atProvider] = [0, 0];
  const api = await startApi(async (request, response) => {
    const call = calls[request.headers['x-call']];
    await text(request);
    atProvider++;
    time.after(call.ms, () => {
      atProvider--;
      answer(response, call);
    });
  });
  const gateway = { listen: 0, upstream: api.url, accessLog: 'stdout' };
  const server = await startServer(JSON.stringify({ store: 'memory', gateway, clients, rules }), {
    clock: () => time.now,
  });
  const over = Object.fromEntries(rules.map(({ name }) => [name, {}]));
  let linesDue = 0;
  server.runtime.rules.onOutcome = ({ rule, key }, outcome) => {
    if (outcome !== 'allowed' && outcome !== 'spared') over[rule.name][key] = (over[rule.name][key] ?? 0) + 1;
  };
  const lines = () => server.logs.filter(({ msg }) => msg === 'request');
  const waiting = (isCounted) => {
    const counts = server.runtime.rules.engine.waitingRoom.countByScope();
    return Math.max(0, ...rules.filter(isCounted).map(({ name }) => counts.get(name) ?? 0));
  };

  async function rest() {
    do await nextTurn();
    while (lines().length < linesDue || lines().length + atProvider + waiting(({ shadow }) => !shadow) < sent);
  }
  function send(call, i) {
    sent++;
    const headers = { 'x-call': i, 'x-api-key': call.client, 'content-type': 'application/json' };
    const request = open(server.url(), call.path ?? '/v1/chat/completions', { method: call.method ?? 'POST', headers });
    request.on('response', (response) => response.resume()).end(call.method ? undefined : bodyOf(call));
    if (!call.patience) return;
    time.after(call.patience, () => {
      linesDue = lines().length + 1;
      request.destroy();
    });
  }

  for (const [i, call] of calls.entries()) {
    // A log cannot say whether a call ended before another began in the same millisecond. Replay takes it that it did.
    for (; time.hasTimerBy(T0 + call.at); await rest()) time.runNext();
    time.advanceTo(T0 + call.at);
    send(call, i);
    await rest();
  }
  for (; lines().length < calls.length || waiting(() => true) > 0; await rest()) time.runNext();
  await server.stop();
  timers.mockRestore();
  const refusals = { refused: lines().filter(({ refused, status }) => refused && status !== 499).length, over };
  return { refusals, log: fileOf(lines().map((line) => JSON.stringify(line))) };
}

export const replayed = (rules, log, settings = {}) => replay(rulesOf(rules, { clients, ...settings }), [log]);

/** In the shape that `live` gives: how many calls were refused, and how many of whose each rule had no room for. */
export function refusalsIn({ refused, rules }) {
  const byClient = ({ hardestHit }) => Object.fromEntries(hardestHit.map((each) => [each.client, each.refused]));
  return { refused, over: Object.fromEntries(rules.map((rule) => [rule.name, byClient(rule)])) };
}
