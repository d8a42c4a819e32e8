{{- range $component := list "router" "worker" }}
{{- $this := dict "root" $ "component" $component "suffix" $component }}
{{- $budget := (get $.Values $component).disruptionBudget }}
{{- if $budget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "lockstep.metadata" $this }}
spec:
  maxUnavailable: {{ toJson $budget.maxUnavailable }}
  # A pod that serves nothing, such as the rest of a broken group, does not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "lockstep.selector" $this | nindent 6 }}
{{- end }}
{{- end }}
