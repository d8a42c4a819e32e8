# docs/operations.md says what to do about each alert. No rule names a job. Series are
# grouped by `namespace`, which Kubernetes adds and which may be absent.
groups:
  - name: lockstep-availability
    rules:
      - alert: LockstepNoRouterReady
        expr: |
          group by (namespace) (last_over_time(lockstep_ready[6h]))
            unless on (namespace) (lockstep_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Lockstep router is ready, so no request is served.
      - alert: LockstepNoLiveReplica
        expr: max by (namespace, model) (lockstep_replicas{state="live"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} has no live replica."
      - alert: LockstepReplicaDown
        expr: max by (namespace, model) (lockstep_replicas{state="down"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} is short of {{ $value }} of its replicas."
      - alert: LockstepFewerReplicas
        # A replica whose address has left DNS is forgotten, and so does not count as down.
        expr: |
          max by (namespace, model) (max_over_time(lockstep_replicas{state="live"}[6h]))
            - max by (namespace, model) (lockstep_replicas{state="live"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The live replicas of {{ $labels.model }} are {{ $value }} below their peak of the last 6 hours."
      - alert: LockstepReplicasFlapping
        # Every router counts each loss, so a sum would count it many times.
        expr: max by (namespace, model) (increase(lockstep_replica_losses_total[30m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} keeps losing replicas."
      - alert: LockstepTargetDown
        expr: up == 0 and on (job, instance) last_over_time(lockstep_build_info[6h])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Prometheus cannot scrape {{ $labels.instance }}."
      - alert: LockstepFailoverFailed
        expr: sum by (namespace, model, cause) (increase(lockstep_failover_failures_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Requests to {{ $labels.model }} could not be moved: {{ $labels.cause }}."
      - alert: LockstepRequestsFailing
        expr: |
          sum by (namespace, model) (rate(lockstep_requests_finished_total{reason="error"}[5m]))
            / sum by (namespace, model) (rate(lockstep_requests_finished_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.model }} fail."

  - name: lockstep-latency
    rules:
      - alert: LockstepSlowFirstToken
        expr: |
          histogram_quantile(0.95,
            sum by (namespace, model, le) (rate(lockstep_time_to_first_token_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the requests to {{ $labels.model }} wait 5 s for their first token."
      - alert: LockstepSlowTokens
        expr: |
          histogram_quantile(0.95,
            sum by (namespace, model, le) (rate(lockstep_inter_token_latency_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the tokens of {{ $labels.model }} come 0.5 s apart."
      - alert: LockstepSlowRank
        # A replica's ranks take equally long over a step. The slow one is the one that
        # computes while the others wait for it in a collective. GPU ranks do not time
        # their collectives, so this finds CPU ranks only.
        expr: |
          lockstep:rank_compute_seconds:rate5m > 0.1
            and lockstep:rank_compute_seconds:rate5m
              > on (namespace, model, replica) group_left
                1.5 * quantile by (namespace, model, replica) (0.25, lockstep:rank_compute_seconds:rate5m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Rank {{ $labels.rank }} holds up replica {{ $labels.replica }} of {{ $labels.model }}."
      - record: lockstep:rank_compute_seconds:rate5m
        expr: |
          rate(lockstep_step_duration_seconds_sum[5m])
            - rate(lockstep_collective_duration_seconds_sum[5m])

  - name: lockstep-capacity
    rules:
      - alert: LockstepRequestsRefused
        expr: sum by (namespace) (rate(lockstep_requests_refused_total{reason="overloaded"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Lockstep is refusing requests for lack of room.
      - alert: LockstepQueueBacklog
        expr: |
          sum by (namespace, model) (avg_over_time(lockstep_worker_requests_waiting[5m]))
            > sum by (namespace, model) (avg_over_time(lockstep_worker_requests_running[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More requests wait for {{ $labels.model }} than run."
      - alert: LockstepKvCacheFull
        expr: |
          avg_over_time(lockstep_kv_cache_usage_ratio[5m]) > 0.9
            and rate(lockstep_preemptions_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Replica {{ $labels.replica }} of {{ $labels.model }} preempts requests for lack of KV cache."
