{{- define "prebrief.labels" -}}
app.kubernetes.io/name: prebrief
app.kubernetes.io/instance: {{ .root.Release.Name }}
app.kubernetes.io/component: {{ .part }}
{{- end }}

{{/* What every pod has, up to its container's own fields. */}}
{{- define "prebrief.pod" -}}
automountServiceAccountToken: false
# A Service named prebrief would otherwise set PREBRIEF_PORT and the like, which look like settings.
enableServiceLinks: false
terminationGracePeriodSeconds: {{ .root.Values.graceSeconds }}
imagePullSecrets: {{ toJson .root.Values.image.pullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  seccompProfile: {type: RuntimeDefault}
volumes:
  - {name: tmp, emptyDir: {}}
  {{- if .settings }}
  - {name: settings, configMap: {name: {{ .root.Release.Name }}-settings}}
  {{- end }}
containers:
  - name: {{ .part }}
    {{- if kindIs "float64" .root.Values.image.tag }}{{ fail "Put image.tag in quotes: YAML read it as a number." }}{{ end }}
    image: "{{ .root.Values.image.repository }}:{{ .root.Values.image.tag | default .root.Chart.AppVersion }}"
    envFrom: [{secretRef: {name: {{ .root.Values.secret | quote }}}}]
    {{- if .settings }}
    env: [{name: PREBRIEF_CONFIG, value: /etc/prebrief/prebrief.toml}]
    {{- end }}
    volumeMounts:
      - {name: tmp, mountPath: /tmp}
      {{- if .settings }}
      - {name: settings, mountPath: /etc/prebrief, readOnly: true}
      {{- end }}
    securityContext:
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
{{- end }}

{{- define "prebrief.template" -}}
selector:
  matchLabels: {{- include "prebrief.labels" . | nindent 4 }}
template:
  metadata:
    labels: {{- include "prebrief.labels" . | nindent 6 }}
    annotations: {checksum/settings: {{ sha256sum .root.Values.settings | quote }}}
  spec: {{- include "prebrief.pod" (merge (dict "settings" true) .) | nindent 4 }}
{{- end }}
