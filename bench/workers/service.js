// What /v1/auth is measured against: a server that admits every request and decides nothing.
import { createServer } from 'node:http';

const { port } = JSON.parse(process.argv[2]);

createServer((_request, response) => response.end()).listen(port, '127.0.0.1');
