{{- if .Values.relay.enabled }}
{{- $this := dict "root" . "component" "relay" }}
{{- $relay := .Values.relay }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "fusebox.name" $this }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "fusebox.labels" $this | nindent 4 }}
spec:
  {{- include "fusebox.statefulSet" $this | nindent 2 }}
  # While the server is down, a relay that has no cache must not keep the others from starting.
  podManagementPolicy: Parallel
  template:
    metadata: {{- include "fusebox.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "fusebox.pod" $this | nindent 6 }}
      containers:
        - name: relay
          {{- include "fusebox.container" $this | nindent 10 }}
          args:
            - relay
            - --listen=0.0.0.0:{{ include "fusebox.port" $this }}
            - --name=$(POD_NAME)
            - --state-dir=/var/lib/fusebox
            - --emergency=/etc/fusebox/emergency/emergency.yaml
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: FUSEBOX_URL
              value: {{ $relay.serverUrl | default (include "fusebox.replicaUrls" (dict "root" . "component" "server")) | quote }}
            - name: FUSEBOX_ENV
              value: {{ quote $relay.environment }}
            - name: FUSEBOX_TOKEN
              valueFrom:
                secretKeyRef: {{ include "fusebox.secretKey" $relay.tokenSecret }}
            {{- range $relay.env }}
            - {{ toJson . }}
            {{- end }}
          volumeMounts:
            - { name: cache, mountPath: /var/lib/fusebox }
            # The whole folder is mounted, because Kubernetes never updates a subPath.
            - { name: emergency, mountPath: /etc/fusebox/emergency, readOnly: true }
            {{- range $relay.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: emergency
          configMap: { name: {{ include "fusebox.emergencyConfigMap" . | quote }}, optional: true }
        {{- range $relay.volumes }}
        - {{ toJson . }}
        {{- end }}
  # The cache must outlive the pod, so that a relay can be replaced while the server is down.
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: { name: cache }
      spec: {{- include "fusebox.claim" $relay.storage | nindent 8 }}
{{- end }}
