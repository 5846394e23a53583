# Run two of these beside the proxy:
#   PORT=8081 sluicegate serve rules.yaml
#   PORT=8082 sluicegate serve rules.yaml
store: redis://127.0.0.1:6379
service:
  listen: ${PORT}
# The proxy. Without this, every request would count as coming from it.
trustedProxies: [127.0.0.1]

rules:
  - name: api
    match: { path: /api/** }
    limits:
      - { algorithm: sliding-log, limit: 40, window: 1h }
  - name: login
    match: { path: /login, method: POST }
    by: ip
    limits:
      - { algorithm: sliding-log, limit: 5, window: 15m }
  - name: search
    match: { path: /search }
    action: flag
    limits:
      - { algorithm: sliding-log, limit: 2, window: 1m }
