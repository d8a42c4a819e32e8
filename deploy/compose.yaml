# A router, two replicas of two CPU ranks each, Prometheus and Grafana. See docs/deployment.md.
name: lockstep

x-locked-down: &locked-down
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-lockstep: &lockstep
  <<: *locked-down
  image: ${IMAGE:-lockstep:0.1.0-cpu}
  read_only: true
  # Longer than drain_timeout in config/cluster.yaml.
  stop_grace_period: 45s

x-token: &token
  LOCKSTEP_CLUSTER_TOKEN: ${LOCKSTEP_CLUSTER_TOKEN:?set it to the output of openssl rand -hex 32}

services:
  router:
    <<: *lockstep
    command: [router, --config, /etc/lockstep/cluster.yaml, --workers-dns, "worker:50052"]
    environment:
      <<: *token
      # With no value, a variable is passed on if it is set.
      LOCKSTEP_API_KEY:
    volumes:
      - ./config/cluster.yaml:/etc/lockstep/cluster.yaml:ro
    ports:
      - 127.0.0.1:8000:8000
      - 127.0.0.1:50051:50051

  worker:
    <<: *lockstep
    command: [worker, --config, /etc/lockstep/cluster.yaml]
    environment:
      <<: *token
      LOCKSTEP_MODEL:
      HF_TOKEN:
    volumes:
      - ./config/cluster.yaml:/etc/lockstep/cluster.yaml:ro
      - models:/cache
    deploy:
      replicas: 2

  prometheus:
    <<: *locked-down
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - samples:/prometheus
    ports:
      - 127.0.0.1:9090:9090

  grafana:
    <<: *locked-down
    image: grafana/grafana:12.1.0
    environment:
      # Anybody on this machine may look, and there is no account with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/lockstep.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/lockstep.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/lockstep.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/lockstep.json:ro
    ports:
      - 127.0.0.1:3000:3000

volumes:
  models:
  samples:
