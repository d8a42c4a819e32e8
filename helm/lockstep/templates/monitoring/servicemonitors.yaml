{{- $monitor := .Values.monitoring.serviceMonitor }}
{{- $tls := .Values.secrets.tls }}
{{- if $monitor.enabled }}
{{- range $component := list "router" "worker" }}
{{- $this := dict "root" $ "component" $component "suffix" $component "labels" $monitor.labels }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "lockstep.metadata" $this }}
spec:
  selector:
    matchLabels:
      {{- include "lockstep.selector" $this | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ $monitor.interval }}
      {{- if and (eq $component "router") $tls.name }}
      scheme: https
      tlsConfig:
        serverName: {{ include "lockstep.routerHost" $ }}
        {{- with $tls.caKey }}
        ca:
          secret: {name: {{ quote $tls.name }}, key: {{ quote . }}}
        {{- end }}
      {{- end }}
{{- end }}
{{- end }}
