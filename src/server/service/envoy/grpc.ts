import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import grpc, {
  type MethodDefinition,
  type ServerUnaryCall,
  type ServerWritableStream,
  type sendUnaryData,
} from '@grpc/grpc-js';
import type { Warn } from '../../../common/warnings.js';
import type { ListenAddress } from '../../../config/fields.js';
import { Problem } from '../../../request/problem.js';
import { formatAddress } from '../../listener.js';
import type { Runtime } from '../../runtime.js';
import { checkToken } from '../../token.js';
import { MAX_BODY_BYTES } from '../bounds.js';
import { decodeRequest, encodeResponse, messageType } from './messages.js';
import type { EnvoyService } from './service.js';

const RATE_LIMIT_SERVICE = 'envoy.service.ratelimit.v3.RateLimitService';
const HEALTH_SERVICE = 'grpc.health.v1.Health';
/** `ratelimit` is the name that envoyproxy/ratelimit reports under. */
const HEALTH_NAMES = ['', 'ratelimit', RATE_LIMIT_SERVICE];
const HEALTH = { serving: 1, notServing: 2, unknown: 3 };

interface HealthCheckRequest {
  readonly service: string;
}

/** The most calls on one connection. HTTP/2 makes the caller queue any more. */
const MAX_CALLS_AT_ONCE = 4096;
/** On a stop, how long calls and answers that are on the wire have to arrive. */
const LAST_ANSWERS_MS = 250;
const CHECK_EVERY_MS = 10;

interface Calls {
  open: number;
}

const CODES: Readonly<Record<number, grpc.status>> = {
  400: grpc.status.INVALID_ARGUMENT,
  401: grpc.status.UNAUTHENTICATED,
  503: grpc.status.UNAVAILABLE,
};

/** Serves RateLimitService and the health check until the runtime stops. */
export async function startGrpc(
  runtime: Runtime,
  address: ListenAddress,
  envoy: EnvoyService,
  warn: Warn,
): Promise<void> {
  const server = new grpc.Server({
    'grpc.max_receive_message_length': MAX_BODY_BYTES,
    'grpc.max_concurrent_streams': MAX_CALLS_AT_ONCE,
    'grpc.enable_channelz': 0,
  });
  const calls = { open: 0 };
  serveRateLimit(server, runtime, envoy, warn, calls);
  serveHealth(server, runtime);

  const bind = promisify(server.bindAsync.bind(server));
  const port = await bind(formatAddress(address), grpc.ServerCredentials.createInsecure()).catch((cause: Error) => {
    throw new Error(`Cannot listen on ${formatAddress(address)} (service.grpc). ${cause.message}`, { cause });
  });
  runtime.addresses.grpc = { ...address, port };
  runtime.log.info({ listener: 'grpc', url: `http://${formatAddress(runtime.addresses.grpc)}` }, 'listening');
  runtime.onStop((deadline) => drain(server, calls, deadline));
}

/** A graceful shutdown also waits for each peer to close its connection, which a silent one never does. */
async function drain(server: grpc.Server, calls: Calls, deadline: AbortSignal): Promise<void> {
  let hasClosed = false;
  server.tryShutdown(() => {
    hasClosed = true;
  });
  for (let quietMs = 0; !hasClosed && !deadline.aborted && quietMs < LAST_ANSWERS_MS; ) {
    await setTimeout(CHECK_EVERY_MS);
    quietMs = calls.open > 0 ? 0 : quietMs + CHECK_EVERY_MS;
  }
  server.forceShutdown();
}

function serveRateLimit(server: grpc.Server, runtime: Runtime, envoy: EnvoyService, warn: Warn, calls: Calls): void {
  // Bytes go in and out as they are, so that a message that cannot be read is the caller's fault and not INTERNAL.
  async function ShouldRateLimit(call: ServerUnaryCall<Buffer, Buffer>, reply: sendUnaryData<Buffer>): Promise<void> {
    calls.open++;
    try {
      checkToken(runtime.config.service!.token, (name) => call.metadata.get(name)[0]?.toString());
      reply(null, encodeResponse(await envoy.shouldRateLimit(decodeRequest(call.request))));
    } catch (error) {
      const message = error instanceof Problem ? error.detail : (error as Error).message;
      // Envoy lets the request pass and shows the error to nobody.
      warn(`A call from Envoy failed. ${message}`);
      reply({ code: error instanceof Problem ? CODES[error.status]! : grpc.status.INTERNAL, details: message });
    }
    calls.open--;
  }
  const asIs = (bytes: Buffer): Buffer => bytes;
  const definition = method(`/${RATE_LIMIT_SERVICE}/ShouldRateLimit`, asIs, asIs);
  server.addService({ ShouldRateLimit: definition }, { ShouldRateLimit });
}

function serveHealth(server: grpc.Server, runtime: Runtime): void {
  const [Request, Response] = [messageType('HealthCheckRequest'), messageType('HealthCheckResponse')];
  const decode = (bytes: Buffer): HealthCheckRequest => Request.decode(bytes) as unknown as HealthCheckRequest;
  const encode = (status: number): Buffer => Response.encode({ status }).finish() as Buffer;
  const watchers = new Set<ServerWritableStream<HealthCheckRequest, number>>();

  function Check({ request }: ServerUnaryCall<HealthCheckRequest, number>, reply: sendUnaryData<number>): void {
    if (HEALTH_NAMES.includes(request.service)) reply(null, runtime.ready ? HEALTH.serving : HEALTH.notServing);
    else reply({ code: grpc.status.NOT_FOUND, details: `Ask about "" or ${RATE_LIMIT_SERVICE}.` });
  }
  function Watch(call: ServerWritableStream<HealthCheckRequest, number>): void {
    watchers.add(call.once('close', () => watchers.delete(call)));
    call.write(HEALTH_NAMES.includes(call.request.service) ? HEALTH.serving : HEALTH.unknown);
  }
  runtime.onStop(() => {
    for (const call of watchers) {
      call.write(HEALTH.notServing);
      call.end();
    }
  });
  server.addService(
    {
      Check: method(`/${HEALTH_SERVICE}/Check`, decode, encode),
      Watch: { ...method(`/${HEALTH_SERVICE}/Watch`, decode, encode), responseStream: true },
    },
    { Check, Watch },
  );
}

/** A server needs only its own half of a method's definition. */
function method<Request, Response>(
  path: string,
  requestDeserialize: (bytes: Buffer) => Request,
  responseSerialize: (response: Response) => Buffer,
): MethodDefinition<Request, Response> {
  const half = { path, requestStream: false, responseStream: false, requestDeserialize, responseSerialize };
  return half as MethodDefinition<Request, Response>;
}
