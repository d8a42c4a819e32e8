# For compose.yaml, where a service's name resolves to all its containers.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: lockstep
    dns_sd_configs:
      - {names: [router, worker], type: A, port: 8000, refresh_interval: 5s}
