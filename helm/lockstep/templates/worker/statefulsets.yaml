{{- /*
There is a StatefulSet for each part of a group, and pod G of each belongs to group G. Each set
replaces its last pod and waits for it to be ready, so together they replace one whole group at a
time. A single set would replace one pod of a group and wait for ever, since ranks of different
builds refuse each other. This way a label also tells the leaders apart.
*/ -}}
{{- if eq .Values.worker.kind "StatefulSet" }}
{{- $worker := .Values.worker }}
{{- $name := include "lockstep.name" . }}
{{- $domain := include "lockstep.leadersDomain" . }}
{{- $spansPods := gt (int $worker.podsPerGroup) 1 }}
{{- if and $spansPods $worker.autoscaling.enabled }}
{{- fail "worker.autoscaling with podsPerGroup above 1 needs worker.kind: LeaderWorkerSet" }}
{{- end }}
{{- range $part := until (int $worker.podsPerGroup) }}
{{- $leads := eq $part 0 }}
{{- $labels := dict "lockstep/part" (toString $part) }}
{{- $this := dict "root" $ "component" "worker" "suffix" (ternary "worker" (printf "worker-part%d" $part) $leads) }}
{{- $listen := include "lockstep.worker.listen" $ }}
{{- $arguments := list "--group-from=statefulset" (printf "--peer-domain=%s" $domain) $listen }}
{{- $fields := dict "POD_NAME" "metadata.name" }}
{{- if $spansPods }}
{{- $follow := printf "--leader=%s-worker-$(GROUP).%s:%s" $name $domain (include "lockstep.workerPort" $) }}
{{- $arguments = list "--replica=$(GROUP)" (printf "--rank=%d" (mul $part $worker.ranksPerPod)) (ternary $listen $follow $leads) }}
{{- $fields = dict "GROUP" "metadata.labels['apps.kubernetes.io/pod-index']" }}
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "lockstep.metadata" $this }}
spec:
  {{- if not $worker.autoscaling.enabled }}
  replicas: {{ int $worker.replicas }}
  {{- end }}
  serviceName: {{ $name }}-{{ ternary "leaders" "workers" $leads }}
  podManagementPolicy: Parallel
  minReadySeconds: {{ int $worker.minReadySeconds }}
  selector:
    matchLabels:
      {{- include "lockstep.selector" $this | nindent 6 }}
      {{- toYaml $labels | nindent 6 }}
  template:
    {{- include "lockstep.worker.pod" (dict "root" $ "arguments" $arguments "fields" $fields "labels" $labels) | nindent 4 }}
  {{- include "lockstep.worker.claims" $ | nindent 2 }}
{{- end }}
{{- end }}
