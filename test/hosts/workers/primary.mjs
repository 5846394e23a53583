import cluster from 'node:cluster';

cluster.setupPrimary({ exec: 'app.mjs' });
cluster.on('exit', () => cluster.fork());
for (let i = 0; i < 4; i++) cluster.fork();
