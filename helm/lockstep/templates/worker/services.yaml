{{- $this := dict "root" . "component" "worker" -}}
apiVersion: v1
kind: Service
{{ include "lockstep.metadata" (dict "root" . "component" "leader" "suffix" "leaders") }}
spec:
  clusterIP: None
  # Ranks must find their leader before it can be ready, and routers must keep it while it drains.
  publishNotReadyAddresses: true
  selector:
    {{- include "lockstep.selector" $this | nindent 4 }}
    {{- if eq .Values.worker.kind "LeaderWorkerSet" }}
    leaderworkerset.sigs.k8s.io/worker-index: "0"
    {{- else }}
    lockstep/part: "0"
    {{- end }}
  ports:
    - {name: worker, port: {{ include "lockstep.workerPort" . }}, targetPort: worker}
---
apiVersion: v1
kind: Service
{{ include "lockstep.metadata" (merge (dict "suffix" "workers") $this) }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "lockstep.selector" $this | nindent 4 }}
  ports:
    - {name: http, port: {{ include "lockstep.httpPort" . }}, targetPort: http}
