export const PROBLEM_JSON = 'application/problem+json';

/** The body of an error that its status describes (RFC 9457). `field` names the part of a call that is at fault. */
export const problemText = (status: number, title: string | undefined, detail: string, field?: string): string =>
  JSON.stringify({ type: 'about:blank', title, status, detail, field });
