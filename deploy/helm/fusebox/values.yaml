# docs/kubernetes.md shows how to use these values. No value holds a secret. Each one that ends in
# "Secret" names a Secret that you create in the release's namespace.

image:
  # Build the image from the Dockerfile, and push it to a registry that your cluster can reach.
  repository: fusebox
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # The names of the Secrets that the registry needs.
  pullSecrets: []

# This applies to the server and the relay. 10001 is the image's user. If your platform assigns
# users itself, as OpenShift does, set runAsUser, runAsGroup and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }

server:
  # Turn this off in a cluster that has only a relay.
  enabled: true
  # The address at which people open the dashboard, such as https://fusebox.example.com. Links and
  # single sign-on use it. The default, http://127.0.0.1:7420, suits `kubectl port-forward`.
  publicUrl: ""
  # This is sqlite or postgres.
  database: sqlite
  # More than one replica needs PostgreSQL.
  replicas: 1
  sqlite:
    # The default class is the cluster's. Use a block device, because SQLite is not safe on NFS.
    storage: { size: 10Gi, className: "" }
  postgres:
    # It holds postgres://USER:PASSWORD@HOST/NAME.
    urlSecret: { name: "", key: url }
  # It holds 32 characters or more, which the server accepts as an admin token. It is optional.
  adminTokenSecret: { name: "", key: token }
  # This routes the host of publicUrl to the server.
  ingress:
    enabled: false
    className: ""
    annotations: {}
    # The name of the Secret with the host's certificate, unless the ingress controller has its own.
    tlsSecret: ""
  resources:
    requests: { cpu: 500m, memory: 512Mi }
  # These are added to the pod as they are, for example for single sign-on or a certificate authority.
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

relay:
  enabled: false
  replicas: 2
  # The one environment that the relay serves.
  environment: production
  # It holds a token with the role agent for that whole environment.
  tokenSecret: { name: "", key: token }
  # The server's URL, or several with commas between them. The default is this release's replicas.
  serverUrl: ""
  # Each replica gets a volume of its own. Kubernetes does not let you change this after the install.
  storage: { size: 1Gi, className: "" }
  # The ConfigMap whose key emergency.yaml is the emergency file. The chart never writes it, so an
  # upgrade cannot undo it, and it need not exist. The default is the server's name and "-emergency".
  emergencyConfigMap: ""
  resources:
    requests: { cpu: 250m, memory: 320Mi }
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

# These need the Prometheus Operator.
monitoring:
  serviceMonitor:
    enabled: false
    interval: 30s
    # It holds a token with the role viewer, which the server's /metrics needs. The relay's needs none.
    tokenSecret: { name: "", key: token }
  # The alerts in files/alerts.yml.
  prometheusRule:
    enabled: false
  # The labels by which your Prometheus selects these objects, such as release: kube-prometheus-stack.
  labels: {}
