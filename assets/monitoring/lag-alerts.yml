# Prometheus alert rules for any consumer groups. They expect `landfall lag --serve` to be scraped as the job
# `landfall-lag`. They also cover the other groups that the service finds on its topics.
groups:
  - name: landfall-lag
    rules:
      - alert: ConsumerLagNotMeasured
        expr: up{job="landfall-lag"} == 0 or landfall_kafka_up{job="landfall-lag"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '`landfall lag` does not answer scrapes, or Kafka does not answer it, so no other alert can fire.'
          runbook_url: http://{{ range query "topk(1, up{job=~'landfall(-lag)?'})" }}{{ .Labels.instance }}{{ else }}127.0.0.1:9464{{ end }}/docs/failures.md#kafka-down

      - alert: ConsumerGroupLosingEvents
        expr: max by (consumergroup) (landfall_group_verdict{verdict="losing-events"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'Retention is dropping events that {{ $labels.consumergroup }} has not read.'
          runbook_url: http://{{ range query "topk(1, up{job=~'landfall(-lag)?'})" }}{{ .Labels.instance }}{{ else }}127.0.0.1:9464{{ end }}/docs/lag.md#losing-events

      - alert: ConsumerGroupNearRetention
        expr: min by (consumergroup) (landfall_group_retention_seconds) < 6 * 3600 and max by (consumergroup) (landfall_group_lag_seconds) > min by (consumergroup) (landfall_group_retention_seconds)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Retention may drop unread events of {{ $labels.consumergroup }} in {{ $value | humanizeDuration }}.'
          runbook_url: http://{{ range query "topk(1, up{job=~'landfall(-lag)?'})" }}{{ .Labels.instance }}{{ else }}127.0.0.1:9464{{ end }}/docs/lag.md#losing-events

      - alert: ConsumerGroupStopped
        expr: max by (consumergroup) (landfall_group_verdict{verdict="stopped"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'Events wait for {{ $labels.consumergroup }}, and no consumer reads them.'
          runbook_url: http://{{ range query "topk(1, up{job=~'landfall(-lag)?'})" }}{{ .Labels.instance }}{{ else }}127.0.0.1:9464{{ end }}/docs/lag.md#stopped

      - alert: ConsumerGroupStalled
        expr: max by (consumergroup) (landfall_group_verdict{verdict="stalled"}) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'The consumers of {{ $labels.consumergroup }} are running, but commit nothing.'
          runbook_url: http://{{ range query "topk(1, up{job=~'landfall(-lag)?'})" }}{{ .Labels.instance }}{{ else }}127.0.0.1:9464{{ end }}/docs/lag.md#stalled

      - alert: ConsumerGroupFallingBehind
        expr: max by (consumergroup) (avg_over_time(landfall_group_verdict{verdict="falling-behind"}[5m])) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The lag of {{ $labels.consumergroup }} does not shrink.'
          runbook_url: http://{{ range query "topk(1, up{job=~'landfall(-lag)?'})" }}{{ .Labels.instance }}{{ else }}127.0.0.1:9464{{ end }}/docs/lag.md#falling-behind

      - alert: ConsumerGroupNotMeasurable
        expr: max by (consumergroup) (landfall_group_verdict{verdict="unknown"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The lag of {{ $labels.consumergroup }} cannot be measured.'
          runbook_url: http://{{ range query "topk(1, up{job=~'landfall(-lag)?'})" }}{{ .Labels.instance }}{{ else }}127.0.0.1:9464{{ end }}/docs/lag.md#unknown
