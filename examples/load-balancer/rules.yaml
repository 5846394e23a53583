store: ${REDIS_URL}
# Refuse rather than count apart if Redis cannot answer, so that the limit is never passed.
onStoreFailure: deny
# The default is 250ms, but here the clients, nginx, both gateways and Redis compete for one machine.
storeTimeout: 5s

gateway:
  listen: ${PORT}
  upstream: ${API_URL}

# nginx. Without this, every request would count as coming from the load balancer.
trustedProxies: [127.0.0.1]

rules:
  - name: api
    match: { path: /api/** }
    limits:
      - { algorithm: sliding-log, limit: 500, window: 10m }
