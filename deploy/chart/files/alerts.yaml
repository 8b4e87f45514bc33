# Prometheus rules. The runbook in docs/operations.md has an entry for each alert.
groups:
  - name: lookalike
    rules:
      - alert: LookalikeSearchGone
        expr: |
          max by (namespace) (max_over_time(lookalike_active_model[6h])) == 1
          unless max by (namespace) (lookalike_active_model) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No search replica is running, or none can be scraped.

      - alert: LookalikeCallsFailing
        expr: |
          sum by (namespace, method) (
            rate(lookalike_calls_total{code=~"UNAVAILABLE|INTERNAL|DEADLINE_EXCEEDED"}[5m]))
          / sum by (namespace, method) (rate(lookalike_calls_total[5m])) > 0.01
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.method }} calls fail."

      - alert: LookalikeOverloaded
        expr: |
          sum by (namespace, method) (rate(lookalike_calls_total{code="RESOURCE_EXHAUSTED"}[5m]))
          / sum by (namespace, method) (rate(lookalike_calls_total[5m])) > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.method }} calls are turned away."

      - alert: LookalikeKeysRefused
        expr: |
          sum by (namespace) (
            rate(lookalike_calls_total{code=~"UNAUTHENTICATED|PERMISSION_DENIED"}[5m]))
          / sum by (namespace) (rate(lookalike_calls_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls come with a wrong key, or none."

      - alert: LookalikeSlow
        expr: |
          histogram_quantile(0.99, sum by (namespace, le) (
            rate(lookalike_call_seconds_bucket{method="Recommend"}[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One Recommend call in a hundred takes over {{ $value | humanizeDuration }}."

      - alert: LookalikeReplicaBehind
        expr: lookalike_replica_lag_seconds > 10
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind the store."

      - alert: LookalikeModelsDiffer
        expr: count by (namespace) (count by (namespace, model) (lookalike_active_model == 1)) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Search replicas answer with different models.

      - alert: LookalikeCacheFailing
        expr: sum by (namespace) (rate(lookalike_cache_failures_total[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Embedding does without Redis.

      - alert: LookalikeSnapshotsFailing
        expr: increase(lookalike_snapshot_failures_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} could not read or write an index snapshot."

      - alert: LookalikeDrift
        # A few odd photos are not a drift, so it takes a hundred.
        expr: |
          sum by (namespace) (increase(lookalike_new_centroid_distance_sum[1d]))
          / (sum by (namespace) (increase(lookalike_new_centroid_distance_count[1d])) >= 100)
          / (max by (namespace) (lookalike_catalog_centroid_distance) > 0) > 1.25
        for: 1h
        labels: { severity: info }
        annotations:
          summary: New photos lie {{ $value | printf "%.2f" }} times as far from the centroids as the catalog's.
