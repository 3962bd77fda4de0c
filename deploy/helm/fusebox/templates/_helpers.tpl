{{/*
The server and the relay are the chart's two components. A helper that serves both takes
(dict "root" $ "component" "server"), or the same with "relay".
*/}}

{{/* The server's name, with which every other name begins. */}}
{{- define "fusebox.fullname" -}}
{{- contains "fusebox" .Release.Name | ternary .Release.Name (printf "%s-fusebox" .Release.Name) -}}
{{- end }}

{{- define "fusebox.name" -}}
{{- include "fusebox.fullname" .root }}{{ if eq .component "relay" }}-relay{{ end -}}
{{- end }}

{{- define "fusebox.port" -}}
{{- eq .component "relay" | ternary 7430 7420 -}}
{{- end }}

{{- define "fusebox.publicUrl" -}}
{{- .Values.server.publicUrl | default "http://127.0.0.1:7420" | trimSuffix "/" -}}
{{- end }}

{{- define "fusebox.emergencyConfigMap" -}}
{{- .Values.relay.emergencyConfigMap | default (printf "%s-emergency" (include "fusebox.fullname" .)) -}}
{{- end }}

{{/*
The URL of each replica, with commas between them. A client that knows them all can leave a replica
that is cut off, which it cannot do behind one address.
*/}}
{{- define "fusebox.replicaUrls" -}}
{{- $name := include "fusebox.name" . -}}
{{- $urls := list -}}
{{- range $index := (get .root.Values .component).replicas | int | max 1 | int | until -}}
{{- $urls = append $urls (printf "http://%s-%d.%s-headless.%s.svc:%s" $name $index $name $.root.Release.Namespace (include "fusebox.port" $)) -}}
{{- end -}}
{{- join "," $urls -}}
{{- end }}

{{- define "fusebox.selector" -}}
app.kubernetes.io/name: fusebox
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component }}
{{- end }}

{{- define "fusebox.labels" -}}
{{ include "fusebox.selector" . }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_" }}
{{- end }}

{{/* This takes one of the values that name a Secret. */}}
{{- define "fusebox.secretKey" -}}
{ name: {{ quote .name }}, key: {{ quote .key }} }
{{- end }}

{{/* This takes one of the values named storage. */}}
{{- define "fusebox.claim" -}}
accessModes: [ReadWriteOnce]
{{- with .className }}
storageClassName: {{ quote . }}
{{- end }}
resources:
  requests: { storage: {{ .size }} }
{{- end }}
