/** The largest JSON body or gRPC message. */
export const MAX_BODY_BYTES: number = 256 * 1024;

/** The most checks, or Envoy descriptors, in one call. */
export const MAX_LIST_LENGTH = 100;
