# This example runs two Fusebox replicas on your own PostgreSQL, and a service called checkout that
# uses the sidecar. Build the image from the Dockerfile, and then take these steps.
#
# 1. Store the database's URL, and then apply this file:
#      kubectl create secret generic fusebox --from-literal=FUSEBOX_DATABASE=postgres://…
# 2. Create the first admin. The command prints the password:
#      kubectl exec fusebox-0 -- fusebox reset-admin admin
# 3. Create a token with the role agent for checkout, and store it:
#      kubectl create secret generic checkout-fusebox --from-literal=FUSEBOX_TOKEN=…
# 4. Run this in a scheduled job. It keeps the bootstrap file fresh, so that a new pod can start
#    while Fusebox is down:
#      fusebox snapshot checkout > checkout.json &&
#        kubectl create configmap checkout-snapshot --from-file=checkout.json \
#          --dry-run=client -o yaml | kubectl apply -f -
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: fusebox
spec:
  serviceName: fusebox
  replicas: 2
  # This gives a new replica time to learn of every agent before the next one is replaced.
  minReadySeconds: 15
  selector:
    matchLabels: { app: fusebox }
  template:
    metadata:
      labels: { app: fusebox }
    spec:
      # Service links would add variables that begin with FUSEBOX_, like Fusebox's own settings.
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: fusebox }
      containers:
        - name: fusebox
          image: fusebox:0.1.0
          env:
            # Set this to your ingress's address. Links in notices and single sign-on use it.
            - name: FUSEBOX_PUBLIC_URL
              value: https://fusebox.example.com
          envFrom:
            - secretRef: { name: fusebox }
          ports:
            - containerPort: 7420
          # Do not use /readyz here. It fails while the database is down, and agents and operators
          # must still be able to reach the server then.
          readinessProbe:
            httpGet: { path: /startupz, port: 7420 }
          livenessProbe:
            httpGet: { path: /livez, port: 7420 }
            initialDelaySeconds: 60
          resources:
            requests: { cpu: 500m, memory: 512Mi }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true }
---
# This headless service gives each replica its own DNS name, which agents use. Point your ingress
# at it too.
apiVersion: v1
kind: Service
metadata:
  name: fusebox
spec:
  clusterIP: None
  selector: { app: fusebox }
  ports:
    - port: 7420
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fusebox
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: fusebox }
---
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
      enableServiceLinks: false
      initContainers:
        # With restartPolicy: Always, the sidecar starts before the service and stops after it. This
        # needs Kubernetes 1.29 or later.
        - name: fusebox
          image: fusebox:0.1.0
          restartPolicy: Always
          args:
            - sidecar
            - --service=checkout
            - --listen=127.0.0.1:7421
            - --state-dir=/var/lib/fusebox
            - --bootstrap=/etc/fusebox/checkout.json
            - --upstream=pricing=http://pricing:8080
          env:
            - name: FUSEBOX_URL
              value: http://fusebox-0.fusebox:7420,http://fusebox-1.fusebox:7420
          envFrom:
            - secretRef: { name: checkout-fusebox }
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
          volumeMounts:
            - { name: fusebox, mountPath: /var/lib/fusebox }
            - { name: snapshot, mountPath: /etc/fusebox, readOnly: true }
      containers:
        - name: checkout
          image: your/checkout
          env:
            - name: PRICING_URL
              value: http://127.0.0.1:7421/call/pricing
      volumes:
        # This volume holds the disk copy, which survives a restart of the container but not the
        # loss of the pod. See "Starting without the server" in docs/agents.md.
        - name: fusebox
          emptyDir: {}
        - name: snapshot
          configMap: { name: checkout-snapshot, optional: true }
