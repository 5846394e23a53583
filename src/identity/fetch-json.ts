import { BoundedBody } from '../common/bounded-body.js';

/** Gives the body of a 200, and nothing for a 404. An error's message quotes neither the URL nor the body. */
export async function fetchJson(url: string, init: RequestInit, maxBytes: number): Promise<unknown> {
  // A redirect would take the credentials to another address.
  const response = await fetch(url, { ...init, redirect: 'manual' }).catch(({ cause, name }) => {
    throw new Error(`it cannot be reached (${cause?.code ?? cause?.message ?? name})`);
  });
  const bytes = await new BoundedBody(maxBytes).read(response.body);
  if (response.status === 404) return undefined;
  if (response.status !== 200) throw new Error(`it answered with status ${response.status}`);
  if (!bytes) throw new Error(`its answer is larger than ${maxBytes / 1024} KiB`);
  try {
    return JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    throw new Error('its answer is not JSON');
  }
}
