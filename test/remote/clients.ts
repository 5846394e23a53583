import * as ioredis from 'ioredis';
import * as iovalkey from 'iovalkey';
import { createClient, createCluster } from 'redis';

const quiet = (client) => client.on('error', () => {});
const nodeOf = (url) => ({ host: '127.0.0.1', port: Number(new URL(url).port) });

const ioFamily = ({ Redis, Cluster }) => ({
  open: async (url, options = {}) => quiet(new Redis(url, options)),
  openCluster: async (urls, options = {}) => quiet(new Cluster(urls.map(nodeOf), options)),
  close: (client) => client.disconnect(),
});

/** The client libraries that users bring, with their default settings. */
export const CLIENTS = {
  ioredis: ioFamily(ioredis),
  iovalkey: ioFamily(iovalkey),
  'node-redis': {
    open: (url, options = {}) => quiet(createClient({ url, ...options })).connect(),
    openCluster: (urls, options = {}) =>
      quiet(createCluster({ rootNodes: urls.map((url) => ({ url })), ...options })).connect(),
    close: (client) => client.destroy(),
  },
};
