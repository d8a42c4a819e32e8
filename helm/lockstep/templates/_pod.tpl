{{/*
The settings that every pod of the release has, the test's too.
*/}}
{{- define "lockstep.podBasics" -}}
serviceAccountName: {{ include "lockstep.serviceAccount" . | quote }}
automountServiceAccountToken: false
# A Service named lockstep-... would add LOCKSTEP_... variables, which the program reads as flags.
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
The same for containers. It takes `root` and the image's `flavor`.
*/}}
{{- define "lockstep.containerBasics" -}}
image: {{ printf "%s:%s-%s" .root.Values.image.repository (include "lockstep.version" .root) .flavor | quote }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- toYaml .root.Values.securityContext | nindent 2 }}
{{- end }}

{{/*
A pod template's metadata, with any further `labels`. The chart's version is left out, so that a new
chart restarts no pod that it does not change.

The config file is an annotation, so that each pod keeps that of its own revision. A ConfigMap would
change under the old pods, and a bad upgrade would break them at their next restart.
*/}}
{{- define "lockstep.podMetadata" -}}
{{- $values := get .root.Values .component -}}
{{- $config := dict "lockstep/config" (include "lockstep.config" .) -}}
metadata:
  labels:
    {{- merge (include "lockstep.selector" . | fromYaml) (.labels | default dict) $values.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- merge $config $values.podAnnotations | toYaml | nindent 4 }}
{{- end }}

{{- define "lockstep.placement" -}}
{{- $values := get .root.Values .component -}}
topologySpreadConstraints:
  {{- with $values.topologySpreadConstraints }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "lockstep.selector" . | nindent 8 }}
  {{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" "runtimeClassName" }}
{{- with get $values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/*
It also takes a `scheme`.
*/}}
{{- define "lockstep.probes" -}}
{{- $timings := (get .root.Values .component).probes -}}
{{- range $probe, $path := dict "startup" "/healthz" "readiness" "/readyz" "liveness" "/healthz" }}
{{ $probe }}Probe:
  httpGet: {path: {{ $path }}, port: http, scheme: {{ $.scheme }}}
  {{- get $timings $probe | toYaml | nindent 2 }}
{{- end }}
{{- end }}

{{/*
The Secrets that a component mounts, by their folder under /secrets.
*/}}
{{- define "lockstep.mountedSecrets" -}}
{{- $secrets := .root.Values.secrets -}}
{{- $wanted := dict "cluster-token" $secrets.clusterToken "cluster-tls" $secrets.clusterTls -}}
{{- if eq .component "router" -}}
{{- $wanted = merge $wanted (dict "api-keys" $secrets.apiKeys "admin-keys" $secrets.adminKeys "tls" $secrets.tls) -}}
{{- end -}}
{{- range $folder, $secret := $wanted }}
{{- if $secret.name }}
{{ $folder }}: {{ toJson $secret }}
{{- end }}
{{- end }}
{{- end }}

{{/*
These two take a dict like that. Of a Secret with a `key`, that entry alone is mounted, as `value`.
*/}}
{{- define "lockstep.secretVolumes" -}}
{{- range $folder, $secret := . }}
- name: {{ $folder }}
  secret:
    secretName: {{ quote $secret.name }}
    defaultMode: 0440
    {{- with $secret.key }}
    items:
      - {key: {{ quote . }}, path: value}
    {{- end }}
{{- end }}
{{- end }}

{{- define "lockstep.secretMounts" -}}
{{- range $folder, $_ := . }}
- {name: {{ $folder }}, mountPath: /secrets/{{ $folder }}, readOnly: true}
{{- end }}
{{- end }}

{{- define "lockstep.volumes" -}}
- name: config
  downwardAPI:
    items:
      - path: config.yaml
        fieldRef: {fieldPath: "metadata.annotations['lockstep/config']"}
- name: tmp
  emptyDir: {}
{{- include "lockstep.mountedSecrets" . | fromYaml | include "lockstep.secretVolumes" }}
{{- with (get .root.Values .component).volumes }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "lockstep.volumeMounts" -}}
- {name: config, mountPath: /etc/lockstep, readOnly: true}
- {name: tmp, mountPath: /tmp}
{{- include "lockstep.mountedSecrets" . | fromYaml | include "lockstep.secretMounts" }}
{{- with (get .root.Values .component).volumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end }}
