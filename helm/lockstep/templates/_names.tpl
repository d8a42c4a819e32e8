{{/*
Templates that differ between routers and workers take a dict of `root` and `component`.
*/}}

{{/*
The prefix of all names. A StatefulSet's name must fit in 52 characters, so a long prefix is cut,
and a hash keeps two releases apart. A Service's name holds no dot and starts with a letter.
*/}}
{{- define "lockstep.name" -}}
{{- $name := .Release.Name -}}
{{- if not (contains "lockstep" $name) }}{{ $name = printf "%s-lockstep" $name }}{{ end -}}
{{- $name = .Values.fullnameOverride | default $name | replace "." "-" -}}
{{- if regexMatch "^[0-9]" $name }}{{ $name = printf "lockstep-%s" $name }}{{ end -}}
{{- if gt (len $name) 36 -}}
{{- $name = printf "%s-%s" ($name | trunc 29 | trimSuffix "-") (sha256sum $name | trunc 6) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "lockstep.routerHost" -}}
{{ include "lockstep.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "lockstep.leadersDomain" -}}
{{ include "lockstep.name" . }}-leaders.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "lockstep.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "lockstep.name" .) }}
{{- end }}

{{- define "lockstep.version" -}}
{{ .Values.image.version | default .Chart.AppVersion }}
{{- end }}

{{- define "lockstep.grpcPort" }}50051{{ end }}
{{- define "lockstep.httpPort" }}8000{{ end }}
{{- define "lockstep.workerPort" }}50052{{ end }}

{{- define "lockstep.selector" -}}
app.kubernetes.io/name: lockstep
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .component }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "lockstep.labels" -}}
{{ include "lockstep.selector" . }}
app.kubernetes.io/version: {{ include "lockstep.version" .root | trunc 63 | trimAll "-_." | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_" }}
{{- end }}

{{/*
An object's metadata. It also takes a `suffix` for the name, `labels` and `annotations`.
*/}}
{{- define "lockstep.metadata" -}}
metadata:
  name: {{ include "lockstep.name" .root }}{{ with .suffix }}-{{ . }}{{ end }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- merge (include "lockstep.labels" . | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
