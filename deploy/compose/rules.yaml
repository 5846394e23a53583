store: redis://redis:6379
service:
  listen: 0.0.0.0:8081
  # Only the Compose network reaches this port.
  token: false
trustedProxies: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16]

rules:
  - name: api
    match: { path: /api/** }
    limits:
      - { algorithm: token-bucket, capacity: 5, refill: 1/s }
      - 1000/h
