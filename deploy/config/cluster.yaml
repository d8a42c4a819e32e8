# The router and the workers of compose.yaml. Each worker is a whole replica.
log_format: json
drain_timeout: 30

router:
  grpc: 0.0.0.0:50051
  http: 0.0.0.0:8000

worker:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  tp: 2
  local_ranks: 2
  listen: 0.0.0.0:50052
  http: 0.0.0.0:8000
  # Each worker would otherwise size these as if it had the machine to itself.
  threads: 1
  kv_cache_tokens: 16384
