import { z } from 'zod';
import {
  type ListenAddress,
  listenAddress,
  noneOrMany,
  orFalse,
  refuse,
  reporting,
  text,
  token,
  yesOrNo,
} from '../fields.js';
import { isLoopback } from './admin.js';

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
    token: orFalse(token)
      .optional()
      .describe(
        'The bearer token that every call must bring, but for health checks. Beyond loopback, give it or false.',
      ),
    envoy: noneOrMany(text)
      .default([])
      .describe("Files in envoyproxy/ratelimit's format. Paths are relative to this file."),
    mergeEnvoyDomains: yesOrNo.default(false).describe('Lets several Envoy files add to one domain.'),
  })
  .transform(
    reporting((service) => {
      const open = (['listen', 'grpc'] as const).find((key) => service[key] && !isLoopback(service[key].host));
      if (!open || service.token !== undefined) return service;
      // biome-ignore lint/suspicious/noTemplateCurlyInString: this is how a rules file names a variable
      const example = 'token: "${SERVICE_TOKEN}"';
      return refuse(
        `Other machines could spend any client's quota. Add ${example}, or token: false on a network that you trust.`,
        open,
      );
    }),
  )
  .transform((service) =>
    service.listen || service.grpc
      ? service
      : { ...service, listen: DEFAULT_LISTEN, grpc: service.envoy.length > 0 ? DEFAULT_GRPC : undefined },
  )
  .describe('Answers "may this request pass?" for load balancers, Envoy and programs in any language.');
