import { z } from 'zod';
import { type ListenAddress, listenAddress, noneOrMany, text, token, yesOrNo } from '../fields.js';

const DEFAULT_LISTEN: ListenAddress = { host: '127.0.0.1', port: 8081 };
const DEFAULT_GRPC: ListenAddress = { host: '127.0.0.1', port: 8082 };

export const serviceSection = z
  .strictObject({
    listen: listenAddress
      .optional()
      .describe('Where the JSON API, /v1/auth and /json listen. If no address is given at all: 127.0.0.1:8081.'),
    grpc: listenAddress
      .optional()
      .describe("Where Envoy's RateLimitService listens. If no address is given at all: 127.0.0.1:8082, with envoy."),
    token: token.optional().describe('The bearer token that every call must bring, but for health checks.'),
    envoy: noneOrMany(text)
      .default([])
      .describe("Files in envoyproxy/ratelimit's format. Paths are relative to this file."),
    mergeEnvoyDomains: yesOrNo.default(false).describe('Lets several Envoy files add to one domain.'),
  })
  .transform((service) =>
    service.listen || service.grpc
      ? service
      : { ...service, listen: DEFAULT_LISTEN, grpc: service.envoy.length > 0 ? DEFAULT_GRPC : undefined },
  )
  .describe('Answers "may this request pass?" for load balancers, Envoy and programs in any language.');
