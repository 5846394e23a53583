import { eventually } from './processes.js';

/** Calls the app in test/hosts/workers. */
export function fleetClient(port: number) {
  async function get(path: string) {
    const response = await fetch(`http://127.0.0.1:${port}${path}`, { signal: AbortSignal.timeout(5000) });
    await response.arrayBuffer();
    return { status: response.status, worker: Number(response.headers.get('x-worker')) };
  }
  return {
    /** Makes that many requests at once, and counts those admitted. */
    async admitted(path: string, requests: number) {
      const responses = await Promise.all(Array.from({ length: requests }, () => get(path)));
      return responses.filter(({ status }) => status === 200).length;
    },
    /** Waits until that many workers answer, other than those that are `gone`, and gives their process ids. */
    async workers(count: number, gone: number[] = []) {
      const seen = new Set<number>();
      await eventually(async () => {
        const { worker } = await get('/pid');
        return (gone.includes(worker) ? seen : seen.add(worker)).size === count;
      }, 60_000);
      return [...seen];
    },
  };
}
