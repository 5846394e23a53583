# Instance "ill" has every trouble, and "well" has none.
rule_files: [../../examples/monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="sluicegate",instance="ill"}', values: 0+0x30 }
      - { series: 'up{job="sluicegate",instance="well"}', values: 1+0x30 }
      - { series: 'sluicegate_store_breaker_open{instance="ill"}', values: 1+0x30 }
      - { series: 'sluicegate_store_breaker_open{instance="well"}', values: 0+0x30 }
      - { series: 'sluicegate_store_outages_total{instance="ill"}', values: 0+1x30 }
      - { series: 'sluicegate_store_outages_total{instance="well"}', values: 9+0x30 }
      - { series: 'sluicegate_store_latency_seconds_bucket{instance="ill",le="0.05"}', values: 0+90x30 }
      - { series: 'sluicegate_store_latency_seconds_bucket{instance="ill",le="0.1"}', values: 0+100x30 }
      - { series: 'sluicegate_store_latency_seconds_bucket{instance="ill",le="+Inf"}', values: 0+100x30 }
      - { series: 'sluicegate_store_latency_seconds_bucket{instance="well",le="0.05"}', values: 0+100x30 }
      - { series: 'sluicegate_store_latency_seconds_bucket{instance="well",le="+Inf"}', values: 0+100x30 }
      - { series: 'sluicegate_last_reload_successful{instance="ill"}', values: 0+0x30 }
      - { series: 'sluicegate_last_reload_successful{instance="well"}', values: 1+0x30 }
      - { series: 'sluicegate_refusals_total{rule="ill",reason="unavailable"}', values: 0+1x30 }
      - { series: 'sluicegate_refusals_total{rule="well",reason="limit"}', values: 0+1x30 }
      - { series: 'sluicegate_decisions_total{rule="ill",outcome="allowed"}', values: 0+70x30 }
      - { series: 'sluicegate_decisions_total{rule="ill",outcome="refused"}', values: 0+30x30 }
      - { series: 'sluicegate_decisions_total{rule="well",outcome="allowed"}', values: 0+80x30 }
      - { series: 'sluicegate_decisions_total{rule="well",outcome="refused"}', values: 0+20x30 }
      - { series: 'sluicegate_decisions_total{rule="quiet",outcome="refused"}', values: 0+1x30 }
    promql_expr_test:
      - expr: count by (alertname, instance, rule) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="SluicegateDown",instance="ill"}', value: 1 }
          - { labels: '{alertname="SluicegateStoreDown",instance="ill"}', value: 1 }
          - { labels: '{alertname="SluicegateStoreFlapping",instance="ill"}', value: 1 }
          - { labels: '{alertname="SluicegateStoreSlow",instance="ill"}', value: 1 }
          - { labels: '{alertname="SluicegateReloadFailed",instance="ill"}', value: 1 }
          - { labels: '{alertname="SluicegateAnswering503",rule="ill"}', value: 1 }
          - { labels: '{alertname="SluicegateManyRefusals",rule="ill"}', value: 1 }
