{{- range $component := list "router" "worker" }}
{{- $autoscaling := (get $.Values $component).autoscaling }}
{{- if $autoscaling.enabled }}
{{- if gt (int $autoscaling.minReplicas) (int $autoscaling.maxReplicas) }}
{{- fail (printf "%s.autoscaling.minReplicas is above maxReplicas" $component) }}
{{- end }}
{{- $kind := ternary "Deployment" $.Values.worker.kind (eq $component "router") }}
{{- $isLws := eq $kind "LeaderWorkerSet" }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "lockstep.metadata" (dict "root" $ "component" $component "suffix" $component) }}
spec:
  scaleTargetRef:
    apiVersion: {{ ternary "leaderworkerset.x-k8s.io/v1" "apps/v1" $isLws }}
    kind: {{ $kind }}
    name: {{ include "lockstep.name" $ }}-{{ ternary "group" $component $isLws }}
  {{- omit $autoscaling "enabled" | toYaml | nindent 2 }}
{{- end }}
{{- end }}
