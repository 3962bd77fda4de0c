{{- range $component := list "server" "relay" }}
{{- $values := get $.Values $component }}
{{- /* A budget for one replica would either allow everything or block every drain of its node. */}}
{{- if and $values.enabled (gt (int $values.replicas) 1) }}
{{- $this := dict "root" $ "component" $component }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "fusebox.name" $this }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "fusebox.labels" $this | nindent 4 }}
spec:
  maxUnavailable: 1
  # A replica that is not ready serves nobody, so it need not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "fusebox.selector" $this | nindent 6 }}
{{- end }}
{{- end }}
