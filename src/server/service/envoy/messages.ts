import { fileURLToPath } from 'node:url';
import protobuf, { type Type } from 'protobufjs';
import protojson from 'protobufjs/ext/protojson.js';
import { Problem } from '../../../request/problem.js';

export interface KeyValue {
  readonly key: string;
  readonly value: string;
}

export interface Descriptor {
  readonly entries: readonly KeyValue[];
  readonly limit: { readonly requestsPerUnit: number; readonly unit: number } | null;
  readonly hitsAddend: { readonly value: protobuf.Long | number } | null;
  readonly isNegativeHits: boolean;
}

export interface RateLimitRequest {
  readonly domain: string;
  readonly descriptors: readonly Descriptor[];
  readonly hitsAddend: number;
}

export interface CurrentLimit {
  readonly requestsPerUnit: number;
  readonly unit: number;
  readonly name: string;
}

export interface DescriptorStatus {
  readonly code: number;
  readonly currentLimit?: CurrentLimit;
  readonly limitRemaining?: number;
  readonly durationUntilReset?: { readonly seconds: number };
}

export interface RateLimitResponse {
  overallCode: number;
  statuses: readonly DescriptorStatus[];
  responseHeadersToAdd?: readonly KeyValue[];
  dynamicMetadata?: object;
}

export const OK = 1;
export const OVER_LIMIT = 2;
export const MAX_UINT32 = 0xffff_ffff;

const root = protobuf.loadSync(
  ['rls.proto', 'health.proto'].map((file) => fileURLToPath(new URL(file, import.meta.url))),
);
export const messageType = (name: string): Type => root.lookupType(name);

const Request = messageType('RateLimitRequest');
const Response = messageType('RateLimitResponse');
const Struct = messageType('google.protobuf.Struct');

export function decodeRequest(bytes: Uint8Array): RateLimitRequest {
  const reader = protobuf.Reader.create(bytes);
  reader.discardUnknown = false;
  const request = asRequest(() => Request.decode(reader));
  refuseUnknownFields('RateLimitRequest', request);
  for (const descriptor of request.descriptors) {
    refuseUnknownFields('RateLimitDescriptor', descriptor);
    refuseUnknownFields('RateLimitOverride', descriptor.limit);
    for (const pair of descriptor.entries) refuseUnknownFields('RateLimitDescriptor.Entry', pair);
  }
  return request;
}

/** The request goes through the wire form, which fills in what JSON leaves out. */
export function requestFromJson(json: unknown): RateLimitRequest {
  return asRequest(() => Request.decode(Request.encode(protojson.fromJson(Request, json)).finish()));
}

export const encodeResponse = (response: RateLimitResponse): Buffer => Response.encode(response).finish() as Buffer;
export const responseToJson = (response: RateLimitResponse): unknown => protojson.toJson(Response, response);
export const structOf = (json: object): object => protojson.fromJson(Struct, json);

function asRequest(read: () => unknown): RateLimitRequest {
  try {
    return read() as RateLimitRequest;
  } catch (error) {
    throw new Problem(400, `This is not a RateLimitRequest: ${(error as Error).message.slice(0, 200)}`);
  }
}

// Envoy sends a field only when it is set to use it, and its recent ones change what a call costs.
function refuseUnknownFields(name: string, message: object | null): void {
  const unknown = (message as { $unknowns?: Uint8Array[] } | null)?.$unknowns?.[0];
  if (!unknown) return;
  const number = protobuf.Reader.create(unknown).uint32() >>> 3;
  throw new Problem(400, `Field ${number} of ${name} is not supported. Turn off the Envoy setting that sends it.`);
}
