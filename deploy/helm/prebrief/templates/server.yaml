{{- $own := dict "root" . "part" "server" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-server
spec:
  replicas: {{ .Values.server.replicas }}
  {{- include "prebrief.template" $own | nindent 2 }}
          args: [serve, --host, 0.0.0.0, --port, {{ .Values.server.port | quote }}]
          ports: [{name: http, containerPort: {{ .Values.server.port }}}]
          resources: {{ toJson .Values.server.resources }}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          # A backlog is no reason to stop taking messages.
          readinessProbe: {httpGet: {path: "/readyz?backlog=false", port: http}, timeoutSeconds: 6}
          # Traffic still arrives for a moment after a pod is told to stop.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {{- include "prebrief.labels" $own | nindent 4 }}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "prebrief.labels" $own | nindent 6 }}
