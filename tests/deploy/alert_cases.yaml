# For `promtool test rules`. Each alert has a case that fires, beside a near miss that must not.
rule_files: [../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: routers are unready or gone, and one ready router is enough
    interval: 1m
    input_series:
      - series: 'lockstep_ready{namespace="unready"}'
        values: 1x4 0x15
      - series: 'lockstep_ready{namespace="gone"}'
        values: 1x4 stale
      - series: 'lockstep_ready{namespace="well", instance="a"}'
        values: 0x20
      - series: 'lockstep_ready{namespace="well", instance="b"}'
        values: 1x20
    alert_rule_test:
      - {eval_time: 6m, alertname: LockstepNoRouterReady}
      - eval_time: 20m
        alertname: LockstepNoRouterReady
        exp_alerts:
          - exp_labels: {severity: critical, namespace: unready}
            exp_annotations:
              summary: "No Lockstep router is ready, so no request is served."
          - exp_labels: {severity: critical, namespace: gone}
            exp_annotations:
              summary: "No Lockstep router is ready, so no request is served."

  - name: a router outside Kubernetes is gone
    interval: 1m
    input_series:
      - series: 'lockstep_ready'
        values: 1x4 stale
    alert_rule_test:
      - {eval_time: 4m, alertname: LockstepNoRouterReady}
      - eval_time: 8m
        alertname: LockstepNoRouterReady
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No Lockstep router is ready, so no request is served."

  - name: no router sees a live replica
    interval: 1m
    input_series:
      - series: 'lockstep_replicas{model="m", state="live"}'
        values: 1x4 0x20
      - series: 'lockstep_replicas{model="m", state="down"}'
        values: 0x4 2x20
      - series: 'lockstep_replicas{model="well", state="live", instance="a"}'
        values: 0x25
      - series: 'lockstep_replicas{model="well", state="live", instance="b"}'
        values: 1x25
      - series: 'lockstep_replicas{model="well", state="down", instance="b"}'
        values: 1x10 0x15
      - series: 'lockstep_replicas{model="well", state="draining", instance="b"}'
        values: 1x25
    alert_rule_test:
      - {eval_time: 5m, alertname: LockstepNoLiveReplica}
      - eval_time: 6m
        alertname: LockstepNoLiveReplica
        exp_alerts:
          - exp_labels: {severity: critical, model: m}
            exp_annotations:
              summary: "m has no live replica."
      - {eval_time: 19m, alertname: LockstepReplicaDown}
      - eval_time: 20m
        alertname: LockstepReplicaDown
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: "m is short of 2 of its replicas."

  - name: a replica leaves for good, unlike one that returns or a router that is replaced
    interval: 1m
    input_series:
      - series: 'lockstep_replicas{model="m", state="live", instance="old"}'
        values: 3x4 2x4 stale
      - series: 'lockstep_replicas{model="m", state="live", instance="new"}'
        values: _x8 2x400
      - series: 'lockstep_replicas{model="m", state="down", instance="new"}'
        values: _x8 0x400
      - series: 'lockstep_replicas{model="returns", state="live"}'
        values: 3x4 2x10 3x400
      - series: 'lockstep_replicas{model="well", state="live", instance="old"}'
        values: 3x4 stale
      - series: 'lockstep_replicas{model="well", state="live", instance="new"}'
        values: 3x400
    alert_rule_test:
      - {eval_time: 19m, alertname: LockstepFewerReplicas}
      - {eval_time: 20m, alertname: LockstepReplicaDown}
      - eval_time: 20m
        alertname: LockstepFewerReplicas
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: "The live replicas of m are 1 below their peak of the last 6 hours."
      - {eval_time: 6h10m, alertname: LockstepFewerReplicas}

  - name: losses repeat, and two routers do not double them
    interval: 1m
    input_series:
      - series: 'lockstep_replica_losses_total{model="m"}'
        values: 0x20 1 2 3 4x10
      - series: 'lockstep_replica_losses_total{model="well", instance="a"}'
        values: 0x20 2x10
      - series: 'lockstep_replica_losses_total{model="well", instance="b"}'
        values: 0x20 2x10
    alert_rule_test:
      - eval_time: 30m
        alertname: LockstepReplicasFlapping
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: "m keeps losing replicas."

  - name: only Lockstep's targets count, whatever their job is called
    interval: 1m
    input_series:
      - series: 'up{job="any", instance="a"}'
        values: 1x4 0x20
      - series: 'lockstep_build_info{job="any", instance="a", version="1"}'
        values: 1x4 stale
      - series: 'up{job="any", instance="other"}'
        values: 1x4 0x20
    alert_rule_test:
      - {eval_time: 14m, alertname: LockstepTargetDown}
      - eval_time: 15m
        alertname: LockstepTargetDown
        exp_alerts:
          - exp_labels: {severity: warning, job: any, instance: a}
            exp_annotations:
              summary: "Prometheus cannot scrape a."

  - name: one failed failover fires, and then resolves
    interval: 1m
    input_series:
      - series: 'lockstep_failover_failures_total{model="m", cause="crashes"}'
        values: 0x4 1x20
      - series: 'lockstep_failover_failures_total{model="m", cause="timeout"}'
        values: 0x25
    alert_rule_test:
      - eval_time: 6m
        alertname: LockstepFailoverFailed
        exp_alerts:
          - exp_labels: {severity: warning, model: m, cause: crashes}
            exp_annotations:
              summary: "Requests to m could not be moved: crashes."
      - {eval_time: 20m, alertname: LockstepFailoverFailed}

  - name: errors count, and cancellations and idleness do not
    interval: 1m
    input_series:
      - series: 'lockstep_requests_finished_total{model="m", reason="error"}'
        values: 0+10x15
      - series: 'lockstep_requests_finished_total{model="m", reason="stop"}'
        values: 0+90x15
      - series: 'lockstep_requests_finished_total{model="well", reason="error"}'
        values: 0+4x15
      - series: 'lockstep_requests_finished_total{model="well", reason="cancelled"}'
        values: 0+96x15
      - series: 'lockstep_requests_finished_total{model="idle", reason="error"}'
        values: 7x15
    alert_rule_test:
      - {eval_time: 4m, alertname: LockstepRequestsFailing}
      - eval_time: 10m
        alertname: LockstepRequestsFailing
        exp_alerts:
          - exp_labels: {severity: critical, model: m}
            exp_annotations:
              summary: "10% of the requests to m fail."

  - name: 10% are over 5 s, and 4% are let pass
    interval: 1m
    input_series:
      - series: 'lockstep_time_to_first_token_seconds_bucket{model="m", le="5"}'
        values: 0+90x15
      - series: 'lockstep_time_to_first_token_seconds_bucket{model="m", le="10"}'
        values: 0+100x15
      - series: 'lockstep_time_to_first_token_seconds_bucket{model="m", le="+Inf"}'
        values: 0+100x15
      - series: 'lockstep_time_to_first_token_seconds_bucket{model="well", le="5"}'
        values: 0+96x15
      - series: 'lockstep_time_to_first_token_seconds_bucket{model="well", le="10"}'
        values: 0+100x15
      - series: 'lockstep_time_to_first_token_seconds_bucket{model="well", le="+Inf"}'
        values: 0+100x15
    alert_rule_test:
      - {eval_time: 9m, alertname: LockstepSlowFirstToken}
      - eval_time: 15m
        alertname: LockstepSlowFirstToken
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: "Over 5% of the requests to m wait 5 s for their first token."

  - name: 10% are over 0.5 s, and 4% are let pass
    interval: 1m
    input_series:
      - series: 'lockstep_inter_token_latency_seconds_bucket{model="m", le="0.5"}'
        values: 0+90x15
      - series: 'lockstep_inter_token_latency_seconds_bucket{model="m", le="1"}'
        values: 0+100x15
      - series: 'lockstep_inter_token_latency_seconds_bucket{model="m", le="+Inf"}'
        values: 0+100x15
      - series: 'lockstep_inter_token_latency_seconds_bucket{model="well", le="0.5"}'
        values: 0+96x15
      - series: 'lockstep_inter_token_latency_seconds_bucket{model="well", le="1"}'
        values: 0+100x15
      - series: 'lockstep_inter_token_latency_seconds_bucket{model="well", le="+Inf"}'
        values: 0+100x15
    alert_rule_test:
      - {eval_time: 9m, alertname: LockstepSlowTokens}
      - eval_time: 15m
        alertname: LockstepSlowTokens
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: "Over 5% of the tokens of m come 0.5 s apart."

  - name: the rank that waits least is named, unless its replica is even or nearly idle
    interval: 1m
    input_series:
      - series: 'lockstep_step_duration_seconds_sum{model="m", replica="slow", rank="0"}'
        values: 0+60x25
      - series: 'lockstep_collective_duration_seconds_sum{model="m", replica="slow", rank="0"}'
        values: 0+40x25
      - series: 'lockstep_step_duration_seconds_sum{model="m", replica="slow", rank="1"}'
        values: 0+60x25
      - series: 'lockstep_collective_duration_seconds_sum{model="m", replica="slow", rank="1"}'
        values: 0+6x25
      - series: 'lockstep_step_duration_seconds_sum{model="m", replica="even", rank="0"}'
        values: 0+60x25
      - series: 'lockstep_collective_duration_seconds_sum{model="m", replica="even", rank="0"}'
        values: 0+10x25
      - series: 'lockstep_step_duration_seconds_sum{model="m", replica="even", rank="1"}'
        values: 0+60x25
      - series: 'lockstep_collective_duration_seconds_sum{model="m", replica="even", rank="1"}'
        values: 0+14x25
      - series: 'lockstep_step_duration_seconds_sum{model="m", replica="idle", rank="0"}'
        values: 0+3x25
      - series: 'lockstep_collective_duration_seconds_sum{model="m", replica="idle", rank="0"}'
        values: 0+2x25
      - series: 'lockstep_step_duration_seconds_sum{model="m", replica="idle", rank="1"}'
        values: 0+3x25
      - series: 'lockstep_collective_duration_seconds_sum{model="m", replica="idle", rank="1"}'
        values: 0+0x25
    alert_rule_test:
      - {eval_time: 14m, alertname: LockstepSlowRank}
      - eval_time: 25m
        alertname: LockstepSlowRank
        exp_alerts:
          - exp_labels: {severity: warning, model: m, replica: slow, rank: "1"}
            exp_annotations:
              summary: "Rank 1 holds up replica slow of m."

  - name: lasting overload fires, and a burst or bad requests do not
    interval: 1m
    input_series:
      - series: 'lockstep_requests_refused_total{namespace="full", reason="overloaded"}'
        values: 0+5x15
      - series: 'lockstep_requests_refused_total{namespace="well", reason="overloaded"}'
        values: 0 0 500x13
      - series: 'lockstep_requests_refused_total{namespace="well", reason="invalid"}'
        values: 0+5x15
    alert_rule_test:
      - eval_time: 15m
        alertname: LockstepRequestsRefused
        exp_alerts:
          - exp_labels: {severity: warning, namespace: full}
            exp_annotations:
              summary: "Lockstep is refusing requests for lack of room."

  - name: the queue is longer than the batch
    interval: 1m
    input_series:
      - series: 'lockstep_worker_requests_waiting{model="m"}'
        values: 65x15
      - series: 'lockstep_worker_requests_running{model="m"}'
        values: 64x15
      - series: 'lockstep_worker_requests_waiting{model="well"}'
        values: 10x15
      - series: 'lockstep_worker_requests_running{model="well"}'
        values: 64x15
    alert_rule_test:
      - {eval_time: 9m, alertname: LockstepQueueBacklog}
      - eval_time: 15m
        alertname: LockstepQueueBacklog
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: "More requests wait for m than run."

  - name: a full cache matters once it preempts
    interval: 1m
    input_series:
      - series: 'lockstep_kv_cache_usage_ratio{model="m", replica="a"}'
        values: 0.95x15
      - series: 'lockstep_preemptions_total{model="m", replica="a"}'
        values: 0+2x15
      - series: 'lockstep_kv_cache_usage_ratio{model="m", replica="coping"}'
        values: 0.95x15
      - series: 'lockstep_preemptions_total{model="m", replica="coping"}'
        values: 3x15
      - series: 'lockstep_kv_cache_usage_ratio{model="m", replica="roomy"}'
        values: 0.5x15
      - series: 'lockstep_preemptions_total{model="m", replica="roomy"}'
        values: 0+2x15
    alert_rule_test:
      - eval_time: 15m
        alertname: LockstepKvCacheFull
        exp_alerts:
          - exp_labels: {severity: warning, model: m, replica: a}
            exp_annotations:
              summary: "Replica a of m preempts requests for lack of KV cache."
