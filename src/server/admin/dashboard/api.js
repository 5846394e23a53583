const TOKEN_KEY = 'sluicegate-token';
const TIMEOUT_MS = 10_000;
/** For a call that may have to search the whole store. */
const SEARCH_TIMEOUT_MS = 600_000;
const SEARCHES = /^(?:client|usage|blocked)/;

export const NO_ANSWER = 'The server did not answer.';

export class ApiError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

// Not a cookie, which the browser would also send on behalf of other pages. It lasts as long as the tab.
export const savedToken = () => sessionStorage.getItem(TOKEN_KEY);
// No token holds anything but ASCII, and `fetch` would throw on what a header cannot carry.
export const saveToken = (token) => sessionStorage.setItem(TOKEN_KEY, token.trim().replace(/[^!-~]/g, '?'));
export const forgetToken = () => sessionStorage.removeItem(TOKEN_KEY);

async function call(path, init) {
  const headers = { 'content-type': 'application/json' };
  if (savedToken()) headers.authorization = `Bearer ${savedToken()}`;
  const signal = AbortSignal.timeout(SEARCHES.test(path) ? SEARCH_TIMEOUT_MS : TIMEOUT_MS);
  const [response, body] = await fetch(`api/${path}`, { ...init, headers, signal })
    .then(async (response) => [response, await response.json()])
    .catch((cause) => Promise.reject(new Error(NO_ANSWER, { cause })));
  if (!response.ok) throw new ApiError(response.status, body.detail);
  return body;
}

export const get = (path, query = {}) => call(`${path}?${new URLSearchParams(query)}`);
export const post = (path, body = {}) => call(path, { method: 'POST', body: JSON.stringify(body) });
