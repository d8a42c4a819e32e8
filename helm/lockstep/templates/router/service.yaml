{{- $service := .Values.router.service -}}
{{- $this := dict "root" . "component" "router" "annotations" $service.annotations -}}
{{- $clear := empty .Values.secrets.tls.name -}}
apiVersion: v1
kind: Service
{{ include "lockstep.metadata" $this }}
spec:
  type: {{ $service.type }}
  selector:
    {{- include "lockstep.selector" $this | nindent 4 }}
  ports:
    - name: grpc
      port: {{ int $service.grpcPort }}
      targetPort: grpc
      appProtocol: {{ ternary "kubernetes.io/h2c" "https" $clear }}
    - name: http
      port: {{ int $service.httpPort }}
      targetPort: http
      appProtocol: {{ ternary "http" "https" $clear }}
