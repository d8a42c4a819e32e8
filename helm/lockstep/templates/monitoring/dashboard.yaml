{{- $dashboard := .Values.monitoring.dashboard }}
{{- if $dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "lockstep.metadata" (dict "root" . "suffix" "dashboard" "labels" $dashboard.labels "annotations" $dashboard.annotations) }}
data:
  lockstep.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
