# One replica of four ranks on the hosts a and b. Give all three processes the same
# LOCKSTEP_CLUSTER_TOKEN.
#   a$ lockstep worker --config two-hosts.yaml --rank 0 --listen 0.0.0.0:50052
#   b$ lockstep worker --config two-hosts.yaml --rank 2 --leader a:50052
#   c$ lockstep router --config two-hosts.yaml --workers a:50052
worker:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  tp: 4
  local_ranks: 2
  replica: ab # Its name in metrics. Give each replica its own.
  step_timeout: 20
  http: 0.0.0.0:8001

router:
  # With one replica, streams wait this long for it to be started again.
  failover_timeout: 300
