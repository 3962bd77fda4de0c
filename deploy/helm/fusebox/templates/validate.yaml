{{- /* Refuses values that values.schema.json allows one by one, but that cannot work together. */}}
{{- $server := .Values.server }}
{{- $relay := .Values.relay }}
{{- $monitoring := .Values.monitoring }}

{{- if not (or $server.enabled $relay.enabled) }}
{{- fail "There is nothing to install. Set server.enabled or relay.enabled to true." }}
{{- end }}
{{- if not (regexMatch "^[a-z][a-z0-9-]{0,45}$" (include "fusebox.fullname" .)) }}
{{- fail (printf "Kubernetes cannot name pods and services after %s. Choose a release name that makes this begin with a letter, and have no dots and at most 46 characters." (include "fusebox.fullname" .)) }}
{{- end }}

{{- if $server.enabled }}
{{- if eq $server.database "sqlite" }}
{{- if gt (int $server.replicas) 1 }}
{{- fail "A SQLite database supports one server. Set server.replicas to 1, or server.database to postgres." }}
{{- end }}
{{- if $server.postgres.urlSecret.name }}
{{- fail "server.postgres.urlSecret is set, but the server would use SQLite. Set server.database to postgres." }}
{{- end }}
{{- else if not $server.postgres.urlSecret.name }}
{{- fail "Set server.postgres.urlSecret.name to the Secret that holds the URL of PostgreSQL." }}
{{- end }}
{{- if not (regexMatch "^https?://[^/?#@\\s]+$" (include "fusebox.publicUrl" .)) }}
{{- fail "server.publicUrl must be like https://fusebox.example.com. It cannot have a path, because Fusebox is served at the root of its host." }}
{{- end }}
{{- if and $server.ingress.enabled (not $server.publicUrl) }}
{{- fail "Set server.publicUrl, from which the ingress takes its host." }}
{{- end }}
{{- if and $server.ingress.tlsSecret (hasPrefix "http://" $server.publicUrl) }}
{{- fail "server.ingress.tlsSecret is set, so server.publicUrl must begin with https://." }}
{{- end }}
{{- if and $monitoring.serviceMonitor.enabled (not $monitoring.serviceMonitor.tokenSecret.name) }}
{{- fail "The server's /metrics needs a token. Set monitoring.serviceMonitor.tokenSecret.name to a Secret that holds one with the role viewer." }}
{{- end }}
{{- else if $server.ingress.enabled }}
{{- fail "The ingress would lead nowhere. Set server.enabled to true, or server.ingress.enabled to false." }}
{{- end }}

{{- if $relay.enabled }}
{{- if not $relay.tokenSecret.name }}
{{- fail "Set relay.tokenSecret.name to a Secret that holds a token from `fusebox token create --role agent`." }}
{{- end }}
{{- if not (or $server.enabled $relay.serverUrl) }}
{{- fail "This release has no server, so set relay.serverUrl to the address of one." }}
{{- end }}
{{- if and $relay.serverUrl (not (regexMatch "^https?://[^,\\s]+(, ?https?://[^,\\s]+)*$" $relay.serverUrl)) }}
{{- fail "relay.serverUrl must be like https://fusebox.example.com, or several such URLs with commas between them." }}
{{- end }}
{{- end }}

{{- if and $monitoring.prometheusRule.enabled (not $monitoring.serviceMonitor.enabled) }}
{{- fail "The alerts select what the chart's ServiceMonitors scrape. Set monitoring.serviceMonitor.enabled to true." }}
{{- end }}

{{- $ownVariables := dict
  "server" (dict "FUSEBOX_DATABASE" "server.database" "FUSEBOX_PUBLIC_URL" "server.publicUrl" "FUSEBOX_ADMIN_TOKEN" "server.adminTokenSecret")
  "relay" (dict "FUSEBOX_URL" "relay.serverUrl" "FUSEBOX_ENV" "relay.environment" "FUSEBOX_TOKEN" "relay.tokenSecret" "FUSEBOX_EMERGENCY" "relay.emergencyConfigMap" "FUSEBOX_STATE_DIR" "relay.storage")
}}
{{- range $component, $own := $ownVariables }}
{{- range (get $.Values $component).env }}
{{- if hasKey $own .name }}
{{- fail (printf "%s.env cannot set %s. Use %s." $component .name (get $own .name)) }}
{{- end }}
{{- if hasPrefix "FUSEBOX_TLS_" .name }}
{{- fail (printf "%s.env cannot set %s, because the chart's probes and URLs use plain HTTP. End TLS at the ingress." $component .name) }}
{{- end }}
{{- end }}
{{- end }}
