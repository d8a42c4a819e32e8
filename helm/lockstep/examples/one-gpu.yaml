# One GPU of 24 GB or more. With a single group, streams wait while it restarts.
model:
  source: Qwen/Qwen3-8B
  cache:
    claim:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 40Gi}
router:
  config:
    failover_timeout: 300
worker:
  replicas: 1
  device: cuda
  config:
    context: 16384
  resources:
    requests: {cpu: 4, memory: 24Gi}
    limits: {cpu: 4, memory: 24Gi}
