{{- $monitoring := .Values.monitoring }}
{{- range $component := list "server" "relay" }}
{{- if (get $.Values $component).enabled }}
{{- $this := dict "root" $ "component" $component }}
{{- $name := include "fusebox.name" $this }}
{{- $labels := merge (dict) $monitoring.labels (include "fusebox.labels" $this | fromYaml) }}
{{- if $monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: { prometheus-job: {{ $name }} }
  jobLabel: prometheus-job
  endpoints:
    - port: http
      path: /metrics
      interval: {{ $monitoring.serviceMonitor.interval }}
      {{- if eq $component "server" }}
      authorization:
        credentials: {{ include "fusebox.secretKey" $monitoring.serviceMonitor.tokenSecret }}
      # The operator's own label "service" would rename Fusebox's to "exported_service".
      relabelings:
        - { action: labeldrop, regex: service }
      {{- end }}
{{- end }}
{{- if $monitoring.prometheusRule.enabled }}
{{- /* Each component has one group of alerts, which is named after the job that it selects. */}}
{{- $job := eq $component "relay" | ternary "fusebox-relay" "fusebox" }}
{{- $alerts := $.Files.Get "files/alerts.yml" | replace (printf "job=%q" $job) (printf "job=%q, namespace=%q" $name $.Release.Namespace) | fromYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  groups:
    {{- range $alerts.groups }}
    {{- if eq .name $job }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
