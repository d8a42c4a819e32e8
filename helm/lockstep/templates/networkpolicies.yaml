{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $router := dict "root" . "component" "router" "suffix" "router" }}
{{- $worker := dict "root" . "component" "worker" "suffix" "worker" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "lockstep.metadata" $router }}
spec:
  podSelector:
    matchLabels:
      {{- include "lockstep.selector" $router | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: {{ include "lockstep.grpcPort" . }}
        - port: {{ include "lockstep.httpPort" . }}
      {{- with $policy.clients }}
      from:
        {{- toYaml . | nindent 8 }}
        - podSelector:
            matchLabels:
              {{- include "lockstep.selector" (dict "root" $ "component" "test") | nindent 14 }}
      {{- end }}
    {{- with $policy.scrapers }}
    - ports:
        - port: {{ include "lockstep.httpPort" . }}
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "lockstep.metadata" $worker }}
spec:
  podSelector:
    matchLabels:
      {{- include "lockstep.selector" $worker | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: {{ include "lockstep.workerPort" . }}
      from:
        - podSelector:
            matchLabels:
              {{- include "lockstep.selector" $router | nindent 14 }}
    - ports:
        - port: {{ include "lockstep.httpPort" . }}
      {{- with $policy.scrapers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if gt (int .Values.worker.podsPerGroup) 1 }}
    # Gloo and NCCL pick their own ports.
    - from:
        - podSelector:
            matchLabels:
              {{- include "lockstep.selector" $worker | nindent 14 }}
    {{- end }}
{{- end }}
