const TITLES = {
  400: 'Bad Request',
  401: 'Unauthorized',
  408: 'Request Timeout',
  413: 'Content Too Large',
  415: 'Unsupported Media Type',
  503: 'Service Unavailable',
};

/** Why a request is turned away before anything is counted. */
export class Rejection {
  readonly title: string;

  constructor(
    readonly status: keyof typeof TITLES,
    /** The client reads it. */
    readonly detail: string,
  ) {
    this.title = TITLES[status];
  }
}

export const tooLarge = (maxBytes: number): Rejection =>
  new Rejection(413, `The body is larger than ${maxBytes} bytes. Send less in one request.`);

export const CUT_SHORT = new Rejection(400, 'The body was cut short.');

// Not instanceof: the rules may have been required, and the middleware imported.
export const isRejection = (value: object): value is Rejection => 'detail' in value;
