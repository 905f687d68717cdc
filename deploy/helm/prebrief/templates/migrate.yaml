{{- $own := dict "root" . "part" "migrate" }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "prebrief.labels" $own | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "prebrief.pod" $own | nindent 6 }}
          # The server listens beyond loopback only once a key exists.
          args: [migrate, --key-env, OPERATOR_KEY]
