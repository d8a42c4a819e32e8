{{- $secrets := .Values.secrets -}}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" -}}
{{- $ownAuthority := and $secrets.tls.name $secrets.tls.caKey -}}
apiVersion: v1
kind: Pod
{{ include "lockstep.metadata" (dict "root" . "component" "test" "suffix" "test" "annotations" $hook) }}
spec:
  {{- include "lockstep.podBasics" . | nindent 2 }}
  {{- range $key := list "nodeSelector" "tolerations" }}
  {{- with get $.Values.router $key }}
  {{- dict $key . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  restartPolicy: Never
  containers:
    - name: generate
      {{- include "lockstep.containerBasics" (dict "root" . "flavor" "cpu") | nindent 6 }}
      args:
        - generate
        - --grpc={{ include "lockstep.routerHost" . }}:{{ int .Values.router.service.grpcPort }}
        {{- if $secrets.apiKeys.name }}
        - --api-key-file=/secrets/api-keys/value
        {{- end }}
        {{- if $ownAuthority }}
        - --tls-ca=/secrets/tls/value
        {{- else if $secrets.tls.name }}
        - --tls
        {{- end }}
        - --max-tokens=8
        - Once upon a time
      resources:
        requests: {cpu: 100m, memory: 64Mi}
        limits: {cpu: 1, memory: 256Mi}
      {{- $files := dict }}
      {{- if $secrets.apiKeys.name }}{{ $_ := set $files "api-keys" $secrets.apiKeys }}{{ end }}
      {{- if $ownAuthority }}{{ $_ := set $files "tls" (dict "name" $secrets.tls.name "key" $secrets.tls.caKey) }}{{ end }}
  {{- with $files }}
      volumeMounts:
        {{- include "lockstep.secretMounts" . | trim | nindent 8 }}
  volumes:
    {{- include "lockstep.secretVolumes" . | trim | nindent 4 }}
  {{- end }}
