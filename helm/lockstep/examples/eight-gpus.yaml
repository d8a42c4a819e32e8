# Eight GPUs of 80 GB on one node, as one group, with monitoring by the Prometheus Operator.
# To survive a lost rank without a pause, make it `replicas: 2` and `ranksPerPod: 4`.
model:
  source: Qwen/Qwen3-32B
  cache:
    claim:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 150Gi}
router:
  config:
    failover_timeout: 300
worker:
  replicas: 1
  ranksPerPod: 8
  device: cuda
  sharedMemory: 16Gi
  resources:
    requests: {cpu: 32, memory: 192Gi}
    limits: {cpu: 32, memory: 192Gi}
monitoring:
  serviceMonitor: {enabled: true}
  rules: {enabled: true}
  dashboard: {enabled: true}
