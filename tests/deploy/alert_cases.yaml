# For `promtool test rules`: each alert stays silent in `calm`, and fires in `hit`.
rule_files: [../../deploy/chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'lookalike_active_model{namespace="hit",model="a"}', values: 1x5 stale }
      - { series: 'lookalike_active_model{namespace="calm",model="a",instance="old"}', values: 1x5 stale }
      - { series: 'lookalike_active_model{namespace="calm",model="a",instance="new"}', values: _x4 1x20 }
    alert_rule_test:
      - alertname: LookalikeSearchGone
        eval_time: 10m
        exp_alerts:
          - exp_labels: { namespace: hit, severity: critical }
            exp_annotations: { summary: "No search replica is running, or none can be scraped." }

  - interval: 1m
    input_series:
      - { series: 'lookalike_calls_total{namespace="hit",method="Embed",code="OK"}', values: 0+70x30 }
      - { series: 'lookalike_calls_total{namespace="hit",method="Embed",code="UNAVAILABLE"}', values: 0+5x30 }
      - { series: 'lookalike_calls_total{namespace="hit",method="Embed",code="RESOURCE_EXHAUSTED"}', values: 0+10x30 }
      - { series: 'lookalike_calls_total{namespace="hit",method="Embed",code="UNAUTHENTICATED"}', values: 0+15x30 }
      - { series: 'lookalike_calls_total{namespace="calm",method="Embed",code="OK"}', values: 0+1000x30 }
      - { series: 'lookalike_calls_total{namespace="calm",method="Embed",code="INVALID_ARGUMENT"}', values: 0+1000x30 }
      - { series: 'lookalike_calls_total{namespace="calm",method="Embed",code="UNAVAILABLE"}', values: 0+5x30 }
      - { series: 'lookalike_calls_total{namespace="calm",method="Embed",code="RESOURCE_EXHAUSTED"}', values: 0+10x30 }
      - { series: 'lookalike_calls_total{namespace="calm",method="Embed",code="UNAUTHENTICATED"}', values: 0+15x30 }
    alert_rule_test:
      - alertname: LookalikeCallsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { namespace: hit, method: Embed, severity: critical }
            exp_annotations: { summary: 5% of Embed calls fail. }
      - alertname: LookalikeOverloaded
        eval_time: 20m
        exp_alerts:
          - exp_labels: { namespace: hit, method: Embed, severity: warning }
            exp_annotations: { summary: 10% of Embed calls are turned away. }
      - alertname: LookalikeKeysRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: { namespace: hit, severity: warning }
            exp_annotations: { summary: "15% of calls come with a wrong key, or none." }

  - interval: 1m
    input_series:
      - { series: 'lookalike_call_seconds_bucket{namespace="hit",method="Recommend",le="1.0"}', values: 0+90x30 }
      - { series: 'lookalike_call_seconds_bucket{namespace="hit",method="Recommend",le="+Inf"}', values: 0+100x30 }
      - { series: 'lookalike_call_seconds_bucket{namespace="calm",method="Recommend",le="0.1"}', values: 0+100x30 }
      - { series: 'lookalike_call_seconds_bucket{namespace="calm",method="Recommend",le="+Inf"}', values: 0+100x30 }
      - { series: 'lookalike_call_seconds_bucket{namespace="calm",method="UpsertProducts",le="10.0"}', values: 0x30 }
      - { series: 'lookalike_call_seconds_bucket{namespace="calm",method="UpsertProducts",le="+Inf"}', values: 0+100x30 }
    alert_rule_test:
      - alertname: LookalikeSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: { namespace: hit, severity: warning }
            exp_annotations: { summary: One Recommend call in a hundred takes over 1s. }

  - interval: 1m
    input_series:
      - { series: 'lookalike_replica_lag_seconds{instance="hit"}', values: 0+60x20 }
      - { series: 'lookalike_replica_lag_seconds{instance="calm"}', values: 0x19 30 }
      - { series: 'lookalike_active_model{namespace="hit",model="a"}', values: 1x20 }
      - { series: 'lookalike_active_model{namespace="hit",model="b"}', values: 1x20 }
      - { series: 'lookalike_active_model{namespace="calm",model="a"}', values: 1x5 0x14 }
      - { series: 'lookalike_active_model{namespace="calm",model="b"}', values: 1x20 }
      - { series: 'lookalike_cache_failures_total{namespace="hit"}', values: 0+12x20 }
      - { series: 'lookalike_cache_failures_total{namespace="calm"}', values: 0x17 1x2 }
      - { series: 'lookalike_snapshot_failures_total{instance="hit"}', values: 0x10 1x9 }
      - { series: 'lookalike_snapshot_failures_total{instance="calm"}', values: 0x20 }
    alert_rule_test:
      - alertname: LookalikeReplicaBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: hit, severity: critical }
            exp_annotations: { summary: hit is 20m 0s behind the store. }
      - alertname: LookalikeModelsDiffer
        eval_time: 20m
        exp_alerts:
          - exp_labels: { namespace: hit, severity: warning }
            exp_annotations: { summary: Search replicas answer with different models. }
      - alertname: LookalikeCacheFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { namespace: hit, severity: warning }
            exp_annotations: { summary: Embedding does without Redis. }
      - alertname: LookalikeSnapshotsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: hit, severity: warning }
            exp_annotations: { summary: hit could not read or write an index snapshot. }

  - interval: 1m
    input_series:
      - { series: 'lookalike_new_centroid_distance_sum{namespace="hit"}', values: 0+150x90 }
      - { series: 'lookalike_new_centroid_distance_count{namespace="hit"}', values: 0+10x90 }
      - { series: 'lookalike_catalog_centroid_distance{namespace="hit"}', values: 10x90 }
      - { series: 'lookalike_new_centroid_distance_sum{namespace="calm"}', values: 0+110x90 }
      - { series: 'lookalike_new_centroid_distance_count{namespace="calm"}', values: 0+10x90 }
      - { series: 'lookalike_catalog_centroid_distance{namespace="calm"}', values: 10x90 }
      - { series: 'lookalike_new_centroid_distance_sum{namespace="few"}', values: 0+50x90 }
      - { series: 'lookalike_new_centroid_distance_count{namespace="few"}', values: 0+1x90 }
      - { series: 'lookalike_catalog_centroid_distance{namespace="few"}', values: 10x90 }
      - { series: 'lookalike_new_centroid_distance_sum{namespace="unsampled"}', values: 0+110x90 }
      - { series: 'lookalike_new_centroid_distance_count{namespace="unsampled"}', values: 0+10x90 }
      - { series: 'lookalike_catalog_centroid_distance{namespace="unsampled"}', values: 0x90 }
    alert_rule_test:
      - alertname: LookalikeDrift
        eval_time: 90m
        exp_alerts:
          - exp_labels: { namespace: hit, severity: info }
            exp_annotations: { summary: New photos lie 1.50 times as far from the centroids as the catalog's. }
