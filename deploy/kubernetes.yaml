# Two replicas on your PostgreSQL, and a service with the sidecar. Build the image from the Dockerfile, and then:
#   kubectl create secret generic fusebox --from-literal=FUSEBOX_DATABASE=postgres://…
#   kubectl exec fusebox-0 -- fusebox reset-admin admin
#   kubectl create secret generic checkout-fusebox --from-literal=FUSEBOX_TOKEN=…
# So that a new pod can start while Fusebox is down, have a job keep its bootstrap file fresh:
#   fusebox snapshot checkout > checkout.json &&
#     kubectl create configmap checkout-snapshot --from-file=checkout.json --dry-run=client -o yaml | kubectl apply -f -
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: fusebox
spec:
  serviceName: fusebox
  replicas: 2
  # A new replica has heard of every agent by then.
  minReadySeconds: 15
  selector:
    matchLabels: { app: fusebox }
  template:
    metadata:
      labels: { app: fusebox }
    spec:
      # Or Kubernetes would set variables that begin with FUSEBOX_.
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
            # Your ingress's address. Links in notices, and single sign-on, lead here.
            - name: FUSEBOX_PUBLIC_URL
              value: https://fusebox.example.com
          envFrom:
            - secretRef: { name: fusebox }
          ports:
            - containerPort: 7420
          # Not /readyz: while the database is down, agents and operators must still reach the server.
          readinessProbe:
            httpGet: { path: /startupz, port: 7420 }
          livenessProbe:
            httpGet: { path: /livez, port: 7420 }
            initialDelaySeconds: 60
          resources:
            requests: { cpu: 500m, memory: 512Mi }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true }
---
# Gives each replica a name of its own, for agents. Point your ingress here too.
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
        # It starts before the service and stops after it. This takes Kubernetes 1.29 or later.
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
          # With no snapshot the sidecar knows no kill switch, so the service does not start, and the pod gets no
          # traffic, until /readyz answers 200. An httpGet probe cannot reach a port on loopback.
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
        # It outlasts the container but not the pod. See "Starting without the server" in docs/agents.md.
        - name: fusebox
          emptyDir: {}
        - name: snapshot
          configMap: { name: checkout-snapshot, optional: true }
