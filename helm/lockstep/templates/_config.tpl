{{/*
The file that a component reads with --config.
*/}}
{{- define "lockstep.config" -}}
{{- $values := .root.Values -}}
{{- $own := include (printf "lockstep.%s.flags" .component) .root | fromYaml -}}
{{- $_ := set $own "http" (printf "0.0.0.0:%s" (include "lockstep.httpPort" .)) -}}
{{- $_ = set $own "log_format" $values.logFormat -}}
{{- $_ = set $own "drain_timeout" (get $values .component).drainSeconds -}}
{{- if $values.secrets.clusterToken.name -}}
{{- $_ = set $own "cluster_token_file" "/secrets/cluster-token/value" -}}
{{- end -}}
{{- if $values.secrets.clusterTls.name -}}
{{- $_ = set $own "cluster_tls_ca" "/secrets/cluster-tls/ca.crt" -}}
{{- $_ = set $own "cluster_tls_cert" "/secrets/cluster-tls/tls.crt" -}}
{{- $_ = set $own "cluster_tls_key" "/secrets/cluster-tls/tls.key" -}}
{{- $_ = set $own "cluster_tls_name" $values.secrets.clusterTls.serverName -}}
{{- end -}}
{{- $fromArguments := list "tp" "local_ranks" "rank" "replica" "listen" "leader" "group_from" "peer_domain" -}}
{{- $flags := deepCopy $own -}}
{{- range $key, $value := (get $values .component).config -}}
{{- $flag := replace "-" "_" $key -}}
{{- if or (hasKey $own $flag) (has $flag $fromArguments) -}}
{{- fail (printf "%s.config.%s is set by the chart, from its other values" $.component $key) -}}
{{- end -}}
{{- /* Helm reads a bare `off` as false. */ -}}
{{- if and (eq $flag "speculate") (eq (toString $value) "false") -}}
{{- $value = "off" -}}
{{- end -}}
{{- $_ = set $flags $key $value -}}
{{- end -}}
{{- dict .component $flags | toYaml -}}
{{- end }}

{{- define "lockstep.router.flags" -}}
grpc: 0.0.0.0:{{ include "lockstep.grpcPort" . }}
workers_dns: {{ include "lockstep.leadersDomain" . }}:{{ include "lockstep.workerPort" . }}
{{- if .Values.secrets.apiKeys.name }}
api_key_file: /secrets/api-keys/value
{{- end }}
{{- if .Values.secrets.adminKeys.name }}
admin_key_file: /secrets/admin-keys/value
{{- end }}
{{- if .Values.secrets.tls.name }}
tls_cert: /secrets/tls/tls.crt
tls_key: /secrets/tls/tls.key
{{- end }}
{{- end }}

{{- define "lockstep.worker.flags" -}}
model: {{ .Values.model.source | toJson }}
{{- with .Values.model.name }}
model_name: {{ toJson . }}
{{- end }}
device: {{ .Values.worker.device }}
join_timeout: {{ int .Values.worker.joinSeconds }}
{{- end }}
