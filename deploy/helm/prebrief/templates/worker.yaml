{{- $own := dict "root" . "part" "worker" }}
{{- $scaling := .Values.worker.autoscaling }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-worker
spec:
  {{- if not $scaling.enabled }}
  replicas: {{ .Values.worker.replicas }}
  {{- end }}
  {{- include "prebrief.template" $own | nindent 2 }}
          args: [worker, --probe-port, {{ .Values.worker.probePort | quote }}]
          ports: [{name: probe, containerPort: {{ .Values.worker.probePort }}}]
          resources: {{ toJson .Values.worker.resources }}
          startupProbe: {httpGet: {path: /healthz, port: probe}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: probe}, timeoutSeconds: 5}
{{- if $scaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ .Release.Name }}-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ .Release.Name }}-worker}
  minReplicas: {{ .Values.worker.replicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  metrics:
    - type: External
      external:
        metric: {name: {{ $scaling.metric }}}
        target: {type: AverageValue, averageValue: {{ $scaling.eventsForEachWorker | quote }}}
{{- end }}
