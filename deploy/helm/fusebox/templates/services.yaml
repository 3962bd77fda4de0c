{{- range $component := list "server" "relay" }}
{{- if (get $.Values $component).enabled }}
{{- $this := dict "root" $ "component" $component }}
---
# This is one address for all the replicas.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "fusebox.name" $this }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "fusebox.labels" $this | nindent 4 }}
spec:
  selector: {{- include "fusebox.selector" $this | nindent 4 }}
  ports:
    - { name: http, port: {{ include "fusebox.port" $this }}, targetPort: http }
---
# This gives each replica its own DNS name.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "fusebox.name" $this }}-headless
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "fusebox.labels" $this | nindent 4 }}
    # The ServiceMonitor selects only this service, so that each replica is scraped once.
    prometheus-job: {{ include "fusebox.name" $this }}
spec:
  clusterIP: None
  # Otherwise DNS would remember for a while that a replica which is starting has no address.
  publishNotReadyAddresses: true
  selector: {{- include "fusebox.selector" $this | nindent 4 }}
  ports:
    - { name: http, port: {{ include "fusebox.port" $this }}, targetPort: http }
{{- end }}
{{- end }}
