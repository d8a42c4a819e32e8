# One machine, with a second replica to take over streams:
#   lockstep serve --config deploy/config/serve.yaml
model: HuggingFaceTB/SmolLM2-135M-Instruct
replicas: 2
tp: 1
context: 4096
max_open_requests: 512
failover_timeout: 60
