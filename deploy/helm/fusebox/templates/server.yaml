{{- if .Values.server.enabled }}
{{- $this := dict "root" . "component" "server" }}
{{- $name := include "fusebox.name" $this }}
{{- $server := .Values.server }}
{{- $isSqlite := eq $server.database "sqlite" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "fusebox.labels" $this | nindent 4 }}
spec:
  {{- include "fusebox.statefulSet" $this | nindent 2 }}
  # This gives a new replica time to learn of every agent before the next one is replaced.
  minReadySeconds: 15
  template:
    metadata: {{- include "fusebox.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "fusebox.pod" $this | nindent 6 }}
      containers:
        - name: server
          {{- include "fusebox.container" $this | nindent 10 }}
          args:
            - serve
            - --listen=0.0.0.0:{{ include "fusebox.port" $this }}
          env:
            # This is a variable, so that `kubectl exec` can run `fusebox reset-admin` with no flags.
            - name: FUSEBOX_DATABASE
              {{- if $isSqlite }}
              value: sqlite:///var/lib/fusebox/fusebox.db
              {{- else }}
              valueFrom:
                secretKeyRef: {{ include "fusebox.secretKey" $server.postgres.urlSecret }}
              {{- end }}
            - name: FUSEBOX_PUBLIC_URL
              value: {{ include "fusebox.publicUrl" . | quote }}
            {{- if $server.adminTokenSecret.name }}
            - name: FUSEBOX_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {{ include "fusebox.secretKey" $server.adminTokenSecret }}
            {{- end }}
            {{- range $server.env }}
            - {{ toJson . }}
            {{- end }}
          volumeMounts:
            - { name: data, mountPath: /var/lib/fusebox }
            {{- range $server.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: data
          {{- if $isSqlite }}
          persistentVolumeClaim: { claimName: {{ $name }}-data }
          {{- else }}
          # This is the working folder, to which `kubectl exec` can write a backup.
          emptyDir: {}
          {{- end }}
        {{- range $server.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- if $isSqlite }}
---
# A StatefulSet's own claim templates cannot be changed. This claim lets an upgrade enlarge the
# volume, or move to PostgreSQL.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}-data
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "fusebox.labels" $this | nindent 4 }}
  annotations:
    # Removing the release must not delete the database.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec: {{- include "fusebox.claim" $server.sqlite.storage | nindent 2 }}
{{- end }}
{{- end }}
