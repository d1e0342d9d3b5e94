# promtool test rules assets/monitoring/lag-alerts.test.yml
rule_files: [lag-alerts.yml]
tests:
  - name: each fault fires its alert, and a prompt group on a short retention fires none
    interval: 1m
    input_series:
      - { series: 'up{job="landfall-lag"}', values: 0x20 }
      - {
          series: 'landfall_group_verdict{consumergroup="losing-events", verdict="losing-events"}',
          values: 1x20,
        }
      - { series: 'landfall_group_verdict{consumergroup="stopped", verdict="stopped"}', values: 1x20 }
      - { series: 'landfall_group_verdict{consumergroup="stalled", verdict="stalled"}', values: 1x20 }
      - {
          series: 'landfall_group_verdict{consumergroup="falling-behind", verdict="falling-behind"}',
          values: 1x20,
        }
      - { series: 'landfall_group_verdict{consumergroup="unknown", verdict="unknown"}', values: 1x20 }
      - { series: 'landfall_group_verdict{consumergroup="ok", verdict="ok"}', values: 1x20 }
      - { series: 'landfall_group_retention_seconds{consumergroup="old"}', values: 3600x20 }
      - { series: 'landfall_group_lag_seconds{consumergroup="old"}', values: 600000x20 }
      - { series: 'landfall_group_retention_seconds{consumergroup="ok"}', values: 3590x20 }
      - { series: 'landfall_group_lag_seconds{consumergroup="ok"}', values: 10x20 }
    promql_expr_test:
      - expr: count by (alertname, consumergroup) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="ConsumerLagNotMeasured"}', value: 1 }
          - { labels: '{alertname="ConsumerGroupNearRetention", consumergroup="old"}', value: 1 }
          - { labels: '{alertname="ConsumerGroupLosingEvents", consumergroup="losing-events"}', value: 1 }
          - { labels: '{alertname="ConsumerGroupStopped", consumergroup="stopped"}', value: 1 }
          - { labels: '{alertname="ConsumerGroupStalled", consumergroup="stalled"}', value: 1 }
          - { labels: '{alertname="ConsumerGroupFallingBehind", consumergroup="falling-behind"}', value: 1 }
          - { labels: '{alertname="ConsumerGroupNotMeasurable", consumergroup="unknown"}', value: 1 }
