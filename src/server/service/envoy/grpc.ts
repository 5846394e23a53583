import { setFlagsFromString } from 'node:v8';
import type { Warn } from '../../../common/warnings.js';
import type { ListenAddress } from '../../../config/fields.js';
import { Problem } from '../../../request/problem.js';
import type { Runtime } from '../../runtime.js';
import { checkToken } from '../../token.js';
import { GrpcListener, type GrpcMethod } from '../grpc/listener.js';
import { CallFailure, GRPC_STATUS } from '../grpc/protocol.js';
import { decodeRequest, encodeResponse, messageType } from './messages.js';
import type { EnvoyService } from './service.js';

const RATE_LIMIT_SERVICE = 'envoy.service.ratelimit.v3.RateLimitService';
const HEALTH_SERVICE = 'grpc.health.v1.Health';
/** `ratelimit` is the name that envoyproxy/ratelimit reports under. */
const HEALTH_NAMES = ['', 'ratelimit', RATE_LIMIT_SERVICE];
const HEALTH = { serving: 1, notServing: 2, unknown: 3 };

const CODES: Readonly<Record<number, number>> = {
  400: GRPC_STATUS.invalidArgument,
  401: GRPC_STATUS.unauthenticated,
  503: GRPC_STATUS.unavailable,
};

/** Serves RateLimitService and the health check until the runtime stops. */
export async function startGrpc(
  runtime: Runtime,
  address: ListenAddress,
  envoy: EnvoyService,
  warn: Warn,
): Promise<void> {
  // Under a steady load V8 would collect a large heap each time that it grew by a tenth, and each time some answers
  // would be too late for Envoy.
  setFlagsFromString('--heap-growing-percent=50');
  const listener = new GrpcListener([rateLimitMethod(runtime, envoy, warn), ...healthMethods(runtime)], runtime.log);
  runtime.addresses.grpc = await listener.open(address);
  runtime.log.info({ listener: 'grpc', url: runtime.urlOf('grpc') }, 'listening');
  runtime.onStop((deadline) => listener.drain(deadline));
}

function rateLimitMethod(runtime: Runtime, envoy: EnvoyService, warn: Warn): GrpcMethod {
  return {
    path: `/${RATE_LIMIT_SERVICE}/ShouldRateLimit`,
    async answer(message, metadata) {
      try {
        checkToken(runtime.config.service!.token, (name) => metadata?.[name]);
        return encodeResponse(await envoy.shouldRateLimit(decodeRequest(message)));
      } catch (error) {
        const detail = error instanceof Problem ? error.detail : (error as Error).message;
        // Envoy lets the request pass and shows the error to nobody.
        warn(`A call from Envoy failed. ${detail}`);
        throw new CallFailure(error instanceof Problem ? CODES[error.status]! : GRPC_STATUS.internal, detail);
      }
    },
  };
}

function healthMethods(runtime: Runtime): GrpcMethod[] {
  const [Request, Response] = [messageType('HealthCheckRequest'), messageType('HealthCheckResponse')];
  const isKnown = (message: Buffer): boolean =>
    HEALTH_NAMES.includes((Request.decode(message) as unknown as { service: string }).service);
  const encode = (status: number): Buffer => Response.encode({ status }).finish() as Buffer;

  function check(message: Buffer): Buffer {
    if (!isKnown(message)) throw new CallFailure(GRPC_STATUS.notFound, `Ask about "" or ${RATE_LIMIT_SERVICE}.`);
    return encode(runtime.ready ? HEALTH.serving : HEALTH.notServing);
  }
  const watch = (message: Buffer): Buffer => encode(isKnown(message) ? HEALTH.serving : HEALTH.unknown);
  return [
    { path: `/${HEALTH_SERVICE}/Check`, answer: check },
    { path: `/${HEALTH_SERVICE}/Watch`, answer: watch, farewell: encode(HEALTH.notServing) },
  ];
}
