# A small model on CPUs: two groups, each a pod with two ranks.
model:
  source: HuggingFaceTB/SmolLM2-135M-Instruct
worker:
  replicas: 2
  ranksPerPod: 2
  resources:
    requests: {cpu: 4, memory: 4Gi}
    limits: {cpu: 4, memory: 4Gi}
