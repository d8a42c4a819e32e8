# One release serves one model. docs/kubernetes.md is the manual, and examples/ has starting points.

# Replaces the prefix of every object's name, which is otherwise made from the release's.
fullnameOverride: ""
clusterDomain: cluster.local
# text or json
logFormat: json

image:
  # Pods run REPOSITORY:VERSION-cpu, and workers on GPUs REPOSITORY:VERSION-cuda.
  repository: lockstep
  # The chart's appVersion if empty.
  version: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

model:
  # A Hugging Face id, or a folder under /models.
  source: HuggingFaceTB/SmolLM2-135M-Instruct
  # What clients call it. The id, or the folder's name, if empty.
  name: ""
  # A volume that workers mount read-only at /models, such as
  # {persistentVolumeClaim: {claimName: models, readOnly: true}}.
  volume: {}
  # Where downloads go. With neither of these it is an emptyDir, and a new pod downloads again.
  cache:
    # Any volume, such as a ReadWriteMany claim that all pods share. User 65532 must be able to
    # write to it, which fsGroup does not arrange for a hostPath or NFS.
    volume: {}
    # Or the spec of a claim for each pod. Kubernetes does not let it change later.
    claim: {}

# Secrets that already exist in the namespace. Each is off while its name is empty.
secrets:
  # Keys for clients, one on each line.
  apiKeys: {name: "", key: api-keys}
  # Keys for LoadModel, Close and Discover.
  adminKeys: {name: "", key: admin-keys}
  # What routers and ranks must show to a worker.
  clusterToken: {name: "", key: token}
  # For a private or gated model.
  hubToken: {name: "", key: token}
  # TLS for clients, from tls.crt and tls.key. `helm test` and Prometheus call the Service as
  # NAME.NAMESPACE.svc, and trust the entry `caKey`, or the system's authorities if that is empty.
  tls: {name: "", caKey: ca.crt}
  # Mutual TLS among routers and workers, from ca.crt, tls.crt and tls.key. The certificate must
  # hold `serverName`, and be good for both servers and clients.
  clusterTls: {name: "", serverName: lockstep-worker}

router:
  replicas: 2
  # More flags of `lockstep router`, such as {max_open_requests: 2048, vllm_metrics: true}.
  config: {}
  service:
    type: ClusterIP
    grpcPort: 50051
    httpPort: 8000
    annotations: {}
  # How long a stopping router still takes calls, while proxies learn that it is going.
  preStopSeconds: 5
  # How long its open streams then have to finish. They cannot move to another router.
  drainSeconds: 120
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 8
    metrics:
      - type: Resource
        resource:
          name: cpu
          target: {type: Utilization, averageUtilization: 70}
    behavior: {}
  probes:
    startup: {periodSeconds: 1, timeoutSeconds: 3, failureThreshold: 60}
    readiness: {periodSeconds: 2, timeoutSeconds: 3, failureThreshold: 2}
    liveness: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 3}
  env: []
  volumes: []
  volumeMounts: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # If empty, pods prefer different nodes.
  topologySpreadConstraints: []
  priorityClassName: ""

worker:
  # StatefulSet, or LeaderWorkerSet if the cluster has that controller.
  kind: StatefulSet
  # Groups, each a whole copy of the model. With two, streams go on at once when one is lost.
  replicas: 2
  # The tensor-parallel size is podsPerGroup times ranksPerPod.
  podsPerGroup: 1
  ranksPerPod: 1
  # cpu or cuda. With cuda a pod asks for one `gpuResource` for each of its ranks.
  device: cpu
  gpuResource: nvidia.com/gpu
  # More flags of `lockstep worker`, such as {context: 8192, max_running: 128, quantize: int8}.
  config: {}
  # The size of /dev/shm. What is used of it counts against the memory limit.
  sharedMemory: 1Gi
  # How long a group's ranks wait for each other to be scheduled, download and load.
  joinSeconds: 1800
  # How long a stopping group has to finish or hand over its streams. In an upgrade to another build
  # or model, those of the last old group cannot move.
  drainSeconds: 120
  # In an upgrade of StatefulSets, how long routers get to take up a group before the next stops.
  # It must exceed the time that DNS caches an answer, 30 s by default. LeaderWorkerSet and
  # Kubernetes before 1.34 ignore it: there, set probes.readiness.initialDelaySeconds to as much.
  minReadySeconds: 35
  # The limits decide the number of threads and, on the CPU, the size of the KV cache.
  resources:
    requests: {cpu: 2, memory: 4Gi}
    limits: {cpu: 2, memory: 4Gi}
  # In pods. A group that has lost one pod counts as having lost them all.
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  # In groups. The default metric needs an adapter for the custom metrics API.
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 4
    metrics:
      - type: Pods
        pods:
          metric: {name: lockstep_worker_requests_waiting}
          target: {type: AverageValue, averageValue: "4"}
    behavior:
      scaleDown: {stabilizationWindowSeconds: 600}
  probes:
    # This passes as soon as the port opens, so it need not cover a download or a load.
    startup: {periodSeconds: 1, timeoutSeconds: 3, failureThreshold: 1800}
    readiness: {periodSeconds: 2, timeoutSeconds: 3, failureThreshold: 2}
    liveness: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 3}
  env: []
  volumes: []
  volumeMounts: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # If empty, pods prefer different nodes.
  topologySpreadConstraints: []
  priorityClassName: ""
  runtimeClassName: ""

serviceAccount:
  # An existing account. If empty the chart makes one, with no rights.
  name: ""
  # For the account that the chart makes. They are refused together with `name`.
  annotations: {}

# These meet the "restricted" Pod Security Standard.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Only this release's routers and workers may reach a worker, but for its metrics.
networkPolicy:
  enabled: true
  # Who may call the routers, as NetworkPolicy peers. Anybody if empty.
  clients: []
  # Who may read the metrics. If empty, anybody for the workers' and `clients` for the routers'.
  # They reach the routers' whole HTTP port, and so the OpenAI API too.
  scrapers: []

monitoring:
  # These two need the Prometheus Operator. `labels` are those that your Prometheus selects.
  serviceMonitor: {enabled: false, interval: 15s, labels: {}}
  rules: {enabled: false, labels: {}}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
    annotations: {}
