import { countIn, type Json, nameIn } from '../../costs/formats/format.js';
import { loggedBill, loggedCall } from '../../costs/logged.js';
import { type Fields, type LineValues, numberOf } from './fields.js';
import { CLIENT_LEFT, type LoggedCost, type LoggedEnding } from './parsed-line.js';

/** The gateway's answers to a body that it cannot read. */
const MALFORMED = [400, 408, 413, 415, 426];

export const GATEWAY = {
  name: 'gateway',
  fits: (line: LineValues): boolean => line.msg === 'request' && 'start' in line,
  fields(line: LineValues): Fields {
    const [durationMs, waitedMs = 0] = [numberOf(line.durationMs), numberOf(line.waitedMs)];
    const fate = gatewayFateOf(line);
    return {
      start: line.start,
      hasFractions: true,
      // Replay holds a request for as long as its own rules say.
      durationMs: durationMs && fate !== 'gave-up' ? Math.max(0, durationMs - waitedMs) : durationMs,
      address: line.address,
      clientAddress: line.address,
      method: line.method,
      path: line.path,
      host: line.host,
      status: line.status,
      identity: { id: line.client, tier: line.tier, region: line.region, attrs: line.attrs },
      cost: loggedCostIn(line),
      fate,
      isPreflight: line.preflight,
    };
  },
  decode: (text: string): string => text,
};

function gatewayFateOf({ refused, refusedBy, unsent, status, call }: Json): LoggedEnding | null {
  if (refusedBy !== undefined) return 'refused';
  if (refused !== true) return unsent === true ? 'unsent' : null;
  return status === CLIENT_LEFT ? 'gave-up' : !call && MALFORMED.includes(status) ? 'malformed' : 'refused';
}

function loggedCostIn(line: Json): LoggedCost | undefined {
  const { call, costs, refusedBy, reserved } = line;
  if (!call && !costs && reserved === undefined) return undefined;
  const byRule = new Map<string, number>();
  for (const [name, cost] of Object.entries(costs ?? { [refusedBy]: reserved })) {
    if (countIn(cost) !== undefined) byRule.set(name, countIn(cost)!);
  }
  return { model: nameIn(line.model), call: loggedCall(call), bill: loggedBill(line), byRule };
}
