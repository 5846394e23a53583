import { readdir, readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { extname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export interface Asset {
  readonly type: string;
  readonly body: Buffer | string;
}

const TYPES: Readonly<Record<string, string>> = {
  '.html': 'text/html; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.svg': 'image/svg+xml',
};

/** The dashboard's files by URL path. They are all read at start-up, so a request never names a file. */
export async function loadAssets(): Promise<Map<string, Asset>> {
  const folder = fileURLToPath(new URL('dashboard', import.meta.url));
  const { resolve } = createRequire(import.meta.url);
  const files = new Map([
    ['/uplot.js', resolve('uplot/dist/uPlot.esm.js')],
    ['/uplot.css', resolve('uplot/dist/uPlot.min.css')],
  ]);
  for (const name of await readdir(folder)) files.set(name === 'index.html' ? '/' : `/${name}`, join(folder, name));

  const assets = new Map<string, Asset>();
  for (const [path, file] of files) {
    const type = TYPES[extname(file)];
    if (type) assets.set(path, { type, body: await readFile(file) });
  }
  return assets;
}
