{{- if eq .Values.worker.kind "LeaderWorkerSet" }}
{{- $worker := .Values.worker }}
{{- $arguments := list "--group-from=lws" "--replica=$(GROUP)" (include "lockstep.worker.listen" .) }}
{{- $fields := dict "GROUP" "metadata.labels['leaderworkerset.sigs.k8s.io/group-index']" }}
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
{{- /* Its controller makes a Service and StatefulSets of this name, so no other object has it. */}}
{{ include "lockstep.metadata" (dict "root" . "component" "worker" "suffix" "group") }}
spec:
  {{- if not $worker.autoscaling.enabled }}
  replicas: {{ int $worker.replicas }}
  {{- end }}
  # A leader is ready only once the other pods have joined it.
  startupPolicy: LeaderCreated
  rolloutStrategy:
    type: RollingUpdate
    rollingUpdateConfiguration: {maxUnavailable: 1, maxSurge: 0}
  leaderWorkerTemplate:
    size: {{ int $worker.podsPerGroup }}
    # When a rank is lost the others exit by themselves. Restarted in place, they keep their nodes
    # and their downloads.
    restartPolicy: None
    workerTemplate:
      {{- include "lockstep.worker.pod" (dict "root" . "arguments" $arguments "fields" $fields) | nindent 6 }}
    {{- include "lockstep.worker.claims" . | nindent 4 }}
{{- end }}
