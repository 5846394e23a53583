// The least that Node can do in a gateway's place: proxy with undici and no limit, or answer 429 and nothing else.
import { createServer } from 'node:http';
import { Pool } from 'undici';

const { port, upstream } = JSON.parse(process.argv[2]);

function proxyTo(pool) {
  return ({ method, url, headers }, response) => {
    pool.dispatch(
      { method, path: url, headers },
      {
        onRequestStart() {},
        onResponseStart: (_, status, received) => response.writeHead(status, received),
        onResponseData: (_, chunk) => response.write(chunk),
        onResponseEnd: () => response.end(),
        onResponseError: () => response.destroy(),
      },
    );
  };
}

function refuse(_request, response) {
  const body = 'Too Many Requests';
  response
    .writeHead(429, { 'retry-after': '60', 'content-type': 'text/plain', 'content-length': body.length })
    .end(body);
}

createServer(upstream ? proxyTo(new Pool(upstream)) : refuse).listen(port, '127.0.0.1');
