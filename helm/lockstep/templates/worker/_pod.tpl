{{/*
A worker's pod template. It takes `root`, the `arguments` that tell the pod its place in its group,
the `fields` of the pod that those need as variables, and any further `labels`.
*/}}
{{- define "lockstep.worker.pod" -}}
{{- $root := .root -}}
{{- $worker := $root.Values.worker -}}
{{- $model := $root.Values.model -}}
{{- $this := dict "root" $root "component" "worker" "labels" .labels "scheme" "HTTP" -}}
{{- $resources := deepCopy $worker.resources -}}
{{- if eq $worker.device "cuda" -}}
{{- $resources = mergeOverwrite $resources (dict "limits" (dict $worker.gpuResource $worker.ranksPerPod)) -}}
{{- end -}}
{{- if and $model.cache.volume $model.cache.claim -}}
{{- fail "give model.cache.volume or model.cache.claim, not both" -}}
{{- end -}}
{{ include "lockstep.podMetadata" $this }}
spec:
  {{- include "lockstep.podBasics" $root | nindent 2 }}
  {{- include "lockstep.placement" $this | nindent 2 }}
  terminationGracePeriodSeconds: {{ add $worker.drainSeconds 15 }}
  containers:
    - name: worker
      {{- include "lockstep.containerBasics" (dict "root" $root "flavor" $worker.device) | nindent 6 }}
      args:
        - worker
        - --config=/etc/lockstep/config.yaml
        - --tp={{ mul $worker.podsPerGroup $worker.ranksPerPod }}
        - --local-ranks={{ int $worker.ranksPerPod }}
        {{- toYaml .arguments | nindent 8 }}
      env:
        - {name: HF_HOME, value: /cache}
        {{- range $name, $field := .fields }}
        - name: {{ $name }}
          valueFrom:
            fieldRef: {fieldPath: {{ quote $field }}}
        {{- end }}
        {{- if $root.Values.secrets.hubToken.name }}
        - name: HF_TOKEN
          valueFrom:
            secretKeyRef: {{ toJson $root.Values.secrets.hubToken }}
        {{- end }}
        {{- with $worker.env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      ports:
        - {name: worker, containerPort: {{ include "lockstep.workerPort" . }}}
        - {name: http, containerPort: {{ include "lockstep.httpPort" . }}}
      {{- include "lockstep.probes" $this | trim | nindent 6 }}
      resources:
        {{- toYaml $resources | nindent 8 }}
      volumeMounts:
        - {name: shared-memory, mountPath: /dev/shm}
        - {name: cache, mountPath: /cache}
        {{- if $model.volume }}
        - {name: models, mountPath: /models, readOnly: true}
        {{- end }}
        {{- include "lockstep.volumeMounts" $this | nindent 8 }}
  volumes:
    - name: shared-memory
      emptyDir: {medium: Memory, sizeLimit: {{ quote $worker.sharedMemory }}}
    {{- if not $model.cache.claim }}
    - name: cache
      {{- $model.cache.volume | default (dict "emptyDir" dict) | toYaml | nindent 6 }}
    {{- end }}
    {{- with $model.volume }}
    - name: models
      {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- include "lockstep.volumes" $this | nindent 4 }}
{{- end }}

{{- define "lockstep.worker.listen" -}}
--listen=0.0.0.0:{{ include "lockstep.workerPort" . }}
{{- end }}

{{- define "lockstep.worker.claims" -}}
{{- with .Values.model.cache.claim -}}
volumeClaimTemplates:
  - metadata:
      name: cache
    spec:
      {{- toYaml . | nindent 6 }}
{{- end }}
{{- end }}
