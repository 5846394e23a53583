import { parseAddress } from '../../request/address.js';

/** No address: a dash, or a Unix socket as nginx, HAProxy and Caddy write it. */
const NOBODY = /^(?:-|unix:?|@)$/;
/** A server may look up its clients' names, which tell them apart as well as addresses do. */
const HOST_NAME = /^(?:localhost|(?:[\w-]{1,63}\.){1,20}[a-z][a-z\d-]*[a-z])$/i;

const lastHopOf = (hops: string): string => (hops.includes(',') ? hops.slice(hops.lastIndexOf(',') + 1).trim() : hops);

export const isAddress = (hop: string): boolean => parseAddress(hop.trim()) !== undefined;

export const endsInAddress = (hops: string): boolean => isAddress(lastHopOf(hops));

/** Whether the text could be what a server logs of whoever connected, or of a list of hops that ends with it. */
export function couldBePeer(hops: string): boolean {
  const last = lastHopOf(hops);
  return parseAddress(last) !== undefined || HOST_NAME.test(last) || NOBODY.test(last);
}

/** Takes what `couldBePeer` has passed. */
export function peerOf(hops: string | undefined): string | undefined {
  if (hops === undefined) return undefined;
  const last = lastHopOf(hops);
  return parseAddress(last) ?? (NOBODY.test(last) ? undefined : last);
}
