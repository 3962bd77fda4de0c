{{/* What the StatefulSets of the server and the relay have in common. */}}

{{- define "fusebox.statefulSet" -}}
serviceName: {{ include "fusebox.name" . }}-headless
replicas: {{ (get .root.Values .component).replicas }}
selector:
  matchLabels: {{- include "fusebox.selector" . | nindent 4 }}
{{- end }}

{{- define "fusebox.podMetadata" -}}
labels: {{- include "fusebox.selector" . | nindent 2 }}
{{- with (get .root.Values .component).podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "fusebox.pod" -}}
# Service links would add variables that begin with FUSEBOX_, like Fusebox's own settings.
enableServiceLinks: false
automountServiceAccountToken: false
securityContext: {{- toYaml .root.Values.podSecurityContext | nindent 2 }}
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - maxSkew: 1
    topologyKey: {{ . }}
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "fusebox.selector" $ | nindent 8 }}
  {{- end }}
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field, $value := pick (get .root.Values .component) "nodeSelector" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "fusebox.container" -}}
{{- $values := get .root.Values .component -}}
image: {{ printf "%s:%s" .root.Values.image.repository (.root.Values.image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
ports:
  - { name: http, containerPort: {{ include "fusebox.port" . }} }
# A restart cannot bring back a database or a server, so only /livez may cause one.
startupProbe:
  httpGet: { path: /livez, port: http }
  periodSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: { path: /livez, port: http }
  timeoutSeconds: 5
# Do not use /readyz here. It fails on a server whose database is down, and on a relay whose server
# is down. Agents and operators must still be able to reach them then.
readinessProbe:
  httpGet: { path: /startupz, port: http }
  periodSeconds: 5
  timeoutSeconds: 5
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- with $values.resources }}
resources: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.envFrom }}
envFrom: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
