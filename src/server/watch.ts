import { stat } from 'node:fs/promises';

const POLL_EVERY_MS = 250;

async function stampOf(path: string): Promise<string> {
  const stats = await stat(path, { bigint: true }).catch(() => undefined);
  return stats ? `${stats.dev} ${stats.ino} ${stats.size} ${stats.mtimeNs} ${stats.ctimeNs}` : 'missing';
}

/**
 * Calls back when files have changed and then stayed still, so that a write under way is not taken for the whole
 * file. It polls, because change events follow an inode and so miss renames, swapped symlinks and network mounts.
 */
export class FileWatcher {
  readonly #stamps = new Map<string, string>();
  #timer: NodeJS.Timeout | undefined;
  #hasChanged = false;

  async add(path: string): Promise<void> {
    if (!this.#stamps.has(path)) this.#stamps.set(path, await stampOf(path));
  }

  start(onChange: () => void): void {
    this.#timer = setTimeout(() => this.#poll(onChange), POLL_EVERY_MS).unref();
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  async #poll(onChange: () => void): Promise<void> {
    let isChanging = false;
    for (const [path, previous] of this.#stamps) {
      const stamp = await stampOf(path);
      this.#stamps.set(path, stamp);
      isChanging ||= stamp !== previous;
    }
    if (!this.#timer) return;
    if (this.#hasChanged && !isChanging) onChange();
    this.#hasChanged = isChanging;
    this.#timer.refresh();
  }
}
