# nginx in front of a sample application, asking two instances that share one Redis.
#   docker compose -f deploy/compose.yaml up --build
#   curl -i http://127.0.0.1:8080/api/hello
name: sluicegate

x-sluicegate: &sluicegate
  build: ..
  volumes:
    # The folder and not the file, so that an editor's save is seen and reloaded.
    - ./compose:/etc/sluicegate:ro
  read_only: true
  depends_on: [redis]
  stop_grace_period: 25s
  healthcheck:
    test: [CMD, node, -e, "fetch('http://127.0.0.1:8081/healthcheck').then((r) => process.exit(r.ok ? 0 : 1))"]
    interval: 5s

services:
  nginx:
    image: nginx:stable-alpine
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      - ../examples/proxies/nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - ./compose/nginx-upstreams.conf:/etc/nginx/conf.d/upstreams.conf:ro
    depends_on:
      app: { condition: service_started }
      sluicegate-1: { condition: service_healthy }
      sluicegate-2: { condition: service_healthy }

  sluicegate-1: *sluicegate
  sluicegate-2: *sluicegate

  redis:
    image: redis:7-alpine
    command: [redis-server, --save, "", --maxmemory, 256mb, --maxmemory-policy, noeviction]

  # Stands for your application.
  app:
    image: node:22-slim
    init: true
    command: [node, -e, "require('http').createServer((_, response) => response.end('Hello\\n')).listen(3000)"]
