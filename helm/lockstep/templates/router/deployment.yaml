{{- $router := .Values.router -}}
{{- $this := dict "root" . "component" "router" "suffix" "router" "scheme" (ternary "HTTP" "HTTPS" (empty .Values.secrets.tls.name)) -}}
apiVersion: apps/v1
kind: Deployment
{{ include "lockstep.metadata" $this }}
spec:
  {{- if not $router.autoscaling.enabled }}
  replicas: {{ int $router.replicas }}
  {{- end }}
  # A router is ready only once a group is.
  progressDeadlineSeconds: {{ add .Values.worker.joinSeconds 60 }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "lockstep.selector" $this | nindent 6 }}
  template:
    {{- include "lockstep.podMetadata" $this | nindent 4 }}
    spec:
      {{- include "lockstep.podBasics" . | nindent 6 }}
      {{- include "lockstep.placement" $this | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $router.preStopSeconds $router.drainSeconds 10 }}
      containers:
        - name: router
          {{- include "lockstep.containerBasics" (dict "root" . "flavor" "cpu") | nindent 10 }}
          args: [router, --config=/etc/lockstep/config.yaml]
          {{- with $router.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: grpc, containerPort: {{ include "lockstep.grpcPort" . }}}
            - {name: http, containerPort: {{ include "lockstep.httpPort" . }}}
          {{- include "lockstep.probes" $this | trim | nindent 10 }}
          {{- with int $router.preStopSeconds }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ . }}}
          {{- end }}
          resources:
            {{- toYaml $router.resources | nindent 12 }}
          volumeMounts:
            {{- include "lockstep.volumeMounts" $this | nindent 12 }}
      volumes:
        {{- include "lockstep.volumes" $this | nindent 8 }}
