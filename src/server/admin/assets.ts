import { readdir, readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { extname } from 'node:path';
import type { PathHandlers } from '../router.js';
import type { Runtime } from '../runtime.js';

/** What the program that starts a server adds to its dashboard. */
export interface AdminPanel {
  /** Its `panel.html` goes beside the chart, and its other files are served among the dashboard's. */
  readonly folder: URL;
  routes(runtime: Runtime): Record<string, PathHandlers>;
}

const TYPES: Readonly<Record<string, string>> = {
  '.css': 'text/css; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.svg': 'image/svg+xml',
};

/** The dashboard's files by URL path. They are all read at start-up, so a request never names a file. */
export async function assetRoutes(panel: AdminPanel | undefined): Promise<Record<string, PathHandlers>> {
  const dashboard = new URL('dashboard/', import.meta.url);
  const { resolve } = createRequire(import.meta.url);
  const files = new Map<string, string | URL>([
    ['uplot.js', resolve('uplot/dist/uPlot.esm.js')],
    ['uplot.css', resolve('uplot/dist/uPlot.min.css')],
  ]);
  for (const folder of panel ? [dashboard, panel.folder] : [dashboard])
    for (const name of await readdir(folder)) files.set(name, new URL(name, folder));
  const read = (name: string): Promise<string> => readFile(files.get(name)!, 'utf8');
  const serving = (type: string, body: string): PathHandlers => ({ isOpen: true, GET: () => ({ type, body }) });

  const page = (await read('index.html')).split('<!-- panel -->').join(panel ? await read('panel.html') : '');
  const routes: Record<string, PathHandlers> = { '/': serving('text/html; charset=utf-8', page) };
  for (const name of files.keys()) {
    const type = TYPES[extname(name)];
    if (type) routes[`/${name}`] = serving(type, await read(name));
  }
  return routes;
}
