apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-settings
data:
  prebrief.toml: {{ .Values.settings | quote }}
