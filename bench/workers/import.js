// Imports the named packages, in a process that has loaded nothing else.
const startedAt = performance.now();
for (const name of JSON.parse(process.argv[2])) await import(name);
const ms = performance.now() - startedAt;
console.log(JSON.stringify({ ms }));
