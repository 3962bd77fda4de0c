{{- if .Values.server.ingress.enabled }}
{{- $this := dict "root" . "component" "server" }}
{{- $ingress := .Values.server.ingress }}
{{- $host := regexReplaceAll "^https?://([^:]*).*$" (include "fusebox.publicUrl" .) "${1}" | lower }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "fusebox.name" $this }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "fusebox.labels" $this | nindent 4 }}
  {{- with $ingress.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls:
    - { hosts: [{{ quote $host }}], secretName: {{ quote . }} }
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "fusebox.name" $this }}
                port: { name: http }
{{- end }}
