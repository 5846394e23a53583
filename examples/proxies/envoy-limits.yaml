# envoyproxy/ratelimit's format. Name it in the rules file with:
#   service: { grpc: 8082, envoy: [envoy-limits.yaml] }
domain: edge
descriptors:
  - key: remote_address
    rate_limit:
      unit: minute
      requests_per_unit: 100

  - key: remote_address
    value: 192.0.2.10
    rate_limit:
      unlimited: true

  - key: path
    value: /files/*
    share_threshold: true
    descriptors:
      - key: user
        rate_limit:
          unit: second
          requests_per_unit: 2
          # These two keys are Sluicegate's own.
          algorithm: token-bucket
          capacity: 10
