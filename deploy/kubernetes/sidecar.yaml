# This example runs a service called checkout with the sidecar. It expects the chart to be installed
# with its relay, as the release fusebox in the namespace fusebox. See docs/kubernetes.md.
#
# Store a token for the service in the service's own namespace, and then apply this file:
#   kubectl create secret generic checkout-fusebox \
#     --from-literal=token="$(fusebox token create --role agent --service checkout)"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  replicas: 3
  selector:
    matchLabels: { app: checkout }
  template:
    metadata:
      labels: { app: checkout }
    spec:
      # Service links would add variables that begin with FUSEBOX_, like Fusebox's own settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        # With restartPolicy: Always, the sidecar starts before the service and stops after it. This
        # needs Kubernetes 1.29 or later.
        - name: fusebox
          image: fusebox:0.1.0
          restartPolicy: Always
          args:
            - sidecar
            - --service=checkout
            - --instance=$(POD_NAME)
            - --listen=127.0.0.1:7421
            - --state-dir=/var/lib/fusebox
            - --upstream=pricing=http://pricing:8080
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            # Naming each relay lets the sidecar leave one that is cut off from the server.
            # `helm get notes` prints this list for your release.
            - name: FUSEBOX_URL
              value: http://fusebox-relay-0.fusebox-relay-headless.fusebox.svc:7430,http://fusebox-relay-1.fusebox-relay-headless.fusebox.svc:7430
            - name: FUSEBOX_TOKEN
              valueFrom:
                secretKeyRef: { name: checkout-fusebox, key: token }
          # A sidecar with no snapshot knows no kill switch. So the service does not start, and the
          # pod gets no traffic, until /readyz returns 200. The probes use bash because an httpGet
          # probe cannot reach a port on loopback.
          startupProbe:
            exec:
              command:
                - bash
                - -c
                - exec 3<>/dev/tcp/127.0.0.1/7421 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3 && read -r _ status _ <&3 && test "$status" = 200
            periodSeconds: 1
            failureThreshold: 3600
          readinessProbe:
            exec:
              command:
                - bash
                - -c
                - exec 3<>/dev/tcp/127.0.0.1/7421 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3 && read -r _ status _ <&3 && test "$status" = 200
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 64Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: fusebox, mountPath: /var/lib/fusebox }
      containers:
        - name: checkout
          image: your/checkout
          env:
            - name: PRICING_URL
              value: http://127.0.0.1:7421/call/pricing
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
      volumes:
        # This volume holds the disk copy, which survives a restart of the container but not the
        # loss of the pod. A new pod gets its snapshot from the relay, even while the server is down.
        # With no relay, mount a bootstrap file: see "Starting without the server" in docs/agents.md.
        - name: fusebox
          emptyDir: {}
