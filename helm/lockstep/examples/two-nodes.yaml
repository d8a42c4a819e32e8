# One group over two nodes of eight GPUs each. It needs two Secrets:
#
#   kubectl create secret generic lockstep-cluster --from-literal token="$(openssl rand -hex 32)"
#   kubectl create secret generic hugging-face --from-literal token="$HF_TOKEN"
#
# Add `--set worker.kind=LeaderWorkerSet` if the cluster has that controller.
model:
  source: meta-llama/Llama-3.3-70B-Instruct
  cache:
    claim:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 300Gi}
secrets:
  clusterToken: {name: lockstep-cluster}
  hubToken: {name: hugging-face}
router:
  config:
    failover_timeout: 600
worker:
  replicas: 1
  podsPerGroup: 2
  ranksPerPod: 8
  device: cuda
  sharedMemory: 16Gi
  joinSeconds: 3600
  resources:
    requests: {cpu: 32, memory: 256Gi}
    limits: {cpu: 32, memory: 256Gi}
