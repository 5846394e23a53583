import { commandOn, OTHER_CORE } from './cores.js';
import { findProgram, freePort, scratchFile, scratchFolder, start, untilListening } from './processes.js';

export async function listening(program, port) {
  await untilListening(port);
  return {
    url: `http://127.0.0.1:${port}/api/items`,
    port,
    pid: program.child.pid,
    stop: () => program.stop('SIGTERM'),
  };
}

export async function startNginx(where, http, location) {
  const port = await freePort();
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`);
  const config = `daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {}
    http { access_log off; keepalive_requests 100000000; ${temporary.join(' ')} ${http}
      server { listen 127.0.0.1:${port}; location / { ${location} } } }`;
  const args = ['-p', scratchFolder(), '-c', scratchFile('nginx.conf', config)];
  return listening(start(...commandOn(where, findProgram('nginx'), args)), port);
}

/** nginx is the API, so that the proxy in front of it is what runs out of CPU. */
export const startApi = () =>
  startNginx(OTHER_CORE, 'default_type application/json;', `return 200 '{"message":"hello"}';`);

/** A server's round must outlast the opening of wrk's connections, and it has more code to compile than a library. */
export const overHttp = ({ seconds, warmUpSeconds }) => ({
  seconds: 2.5 * seconds,
  warmUpSeconds: 1.5 * warmUpSeconds,
});
