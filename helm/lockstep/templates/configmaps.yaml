{{- range $component := list "router" "worker" }}
{{- $this := dict "root" $ "component" $component "suffix" $component }}
---
apiVersion: v1
kind: ConfigMap
{{ include "lockstep.metadata" $this }}
data:
  config.yaml: |
    {{- include "lockstep.config" $this | nindent 4 }}
{{- end }}
