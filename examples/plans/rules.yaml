# yaml-language-server: $schema=../../rules.schema.json
#
# An API with three tiers. The keys are demo-free, demo-pro and demo-enterprise.

store: ${REDIS_URL:-memory}
gateway:
  listen: ${PORT:-8080}
  upstream: ${UPSTREAM:-http://127.0.0.1:3000}
contact: https://example.com/pricing

# The CDN or load balancer in front, which overwrites CF-IPCountry.
trustedProxies: [loopback]
exempt: [192.0.2.0/24]

clients:
  apiKeyHeader: X-API-Key
  regionHeader: CF-IPCountry
  keys: # printf %s "$KEY" | sha256sum
    - { id: hobbyist, tier: free, sha256: e1f4fdb94683a17c8a5d9e6dc6cca27c4a2f827dbe26ede139c17a61127b1f4f }
    - { id: acme, tier: pro, sha256: de4562274bd40421c1e8c1a589f4ec9f96c4c6e529fa843be4ef0d99d9256b7e }
    - { id: globex, tier: enterprise, sha256: ae3f7e73ea6034735cf24ff7eccb3e66ea95c2684c859962499f1278f06c3670 }

rules:
  - name: api
    description: The pace of all calls.
    match: { path: /v1/** }
    limits: { algorithm: token-bucket, capacity: 10, refill: 2/s }
    overrides: # The first that fits is used, so the regional limit leaves paying clients alone.
      - tier: enterprise
        limits: { algorithm: token-bucket, capacity: 1000, refill: 500/s }
      - tier: pro
        limits: { algorithm: token-bucket, capacity: 100, refill: 50/s }
      - region: [AU, NZ]
        limits: { algorithm: token-bucket, capacity: 5, refill: 1/s }

  - name: monthly
    description: The calls included in your plan.
    match: { path: /v1/** }
    limits: { algorithm: calendar-quota, limit: 1000, per: month, timeZone: America/New_York }
    overrides:
      - tier: enterprise
        limits: unlimited
      - tier: pro
        limits: { algorithm: calendar-quota, limit: 1_000_000, per: month, timeZone: America/New_York }
    message: You have used this month's calls. Upgrade, or wait for the first of the month.

  - name: search
    description: Searches are dearer than other calls, and have a budget of their own.
    match: { path: /v1/search, method: GET }
    cost: 10
    limits: 30/min
    overrides:
      - tier: [pro, enterprise]
        limits: [3000/min, { algorithm: concurrency, limit: 4 }]

  - name: login
    description: Failed sign-ins.
    match: { path: /login, method: POST }
    by: ip
    limits: { algorithm: sliding-log, limit: 5, window: 15m }
    countStatuses: [401]
    ban: { after: 10, within: 1h, for: 24h }
    onStoreFailure: deny
    message: Too many failed sign-ins.
