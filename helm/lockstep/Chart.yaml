apiVersion: v2
name: lockstep
description: An LLM inference cluster whose streams survive the loss of a worker
type: application
version: 0.1.0
appVersion: 0.1.0
# The first version with a preStop hook that sleeps without a shell.
kubeVersion: ">=1.30.0-0"
keywords: [llm, inference, grpc, openai]
