# docs/deploy.md is the manual. Either name your own servers with `existingSecret`, or set `bundled.enabled`.

# Built from deploy/Dockerfile. An empty tag is the chart's appVersion.
image: {repository: daybook, tag: "", pullPolicy: IfNotPresent}

# A Secret with the keys database-url, nats-url and secret-key, and optionally rpc-token. Runners never get it.
# Each of its keys is also a file in /run/daybook, so database-url can name others, as sslcert=/run/daybook/KEY.
existingSecret: ""
# A Secret whose ca.crt signed the certificates of Postgres, NATS and the identity provider, if no public authority did.
caSecret: ""

# For your own NATS. The keys that are named here go in `existingSecret`, and in each pool's.
nats:
  # url: with what nats-url holds, if anything. creds: with the key nats-creds. nkey: with a seed in nats-nkey.
  login: url
  # Present the certificate nats-cert, whose key is nats-key.
  clientCertificate: false
  # For a server with `handshake_first`, or behind a proxy that ends TLS.
  tlsFirst: false

# Keeps checkpoints and blobs in S3 instead of Postgres. Runners get none of this.
objectStore:
  # s3://BUCKET/PREFIX
  url: ""
  region: ""
  # For a server other than Amazon's: https://s3.example.com
  endpoint: ""
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Or give a role to the service account of
  # `gateway.pod` and `projector.pod`, and not to that of `pod`, which runners have too.
  existingSecret: ""

# Sign-in: see docs/sign-in.md. The provider and the grants go in `config.oidc`. Only gateways get any of it.
oidc:
  # A Secret with the key client-secret.
  existingSecret: ""

# daybook.toml, with the file's own keys.
config:
  events:
    # Copies of each JetStream stream: 3 on a NATS cluster.
    replicas: 1
    max_age: 7days
    max_bytes: 1073741824

# Where traces go, as OTLP over HTTP: http://collector.monitoring:4318
otlpEndpoint: ""

# For every pod. `gateway`, `projector` and each pool can override any of these.
pod:
  labels: {}
  annotations: {}
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  imagePullSecrets: []
  serviceAccountName: ""
  priorityClassName: ""
  runtimeClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  hostAliases: []

gateway:
  replicas: 2
  service: {type: ClusterIP, port: 7410, annotations: {}}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  pod: {}

# One leads, and the others stand by.
projector:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}
  pod: {}

# A Deployment of runners for each, with any of `poolDefaults`. `default: null` removes that pool.
pools:
  default: {}

poolDefaults:
  image: {repository: daybook-runner, tag: "", pullPolicy: IfNotPresent}
  # A Secret with nats-url, and any keys that `nats` needs, for this pool's own NATS user.
  existingSecret: ""
  replicas: 8
  # Sessions at once in each pod. With 1 its runner is exclusive: a run has the pod's /tmp, /dev/shm and limits to itself.
  # With more, runs share the limits and have neither folder. A real agent takes 250 to 570 MB.
  maxRuns: 1
  # How long a pod that is told to stop lets its turns finish. Its grace period is 40 s more.
  drainSeconds: 600
  # All new pods start at once, so that a session moves only once in an upgrade.
  rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
  resources:
    requests: {cpu: 125m, memory: 1Gi, ephemeral-storage: 1Gi}
    limits: {memory: 6Gi}
  # The pod's limit of ephemeral storage, for sessions' files and /tmp. Past it, Kubernetes evicts the pod, so the runner
  # stops and saves a run at 80% of it.
  diskLimit: 20Gi
  # The size of /dev/shm. What is used counts as memory.
  shmLimit: 1Gi
  # Laid over `config`.
  config: {}
  # NetworkPolicy rules for private addresses: a git server, a model gateway, or what a tenant's `network` allows.
  egress: []
  # Needs KEDA, and `monitoring.prometheusUrl`. It replaces `replicas`, and keeps `spare` pods more than sessions need.
  autoscaling: {enabled: false, spare: 2, minReplicas: 1, maxReplicas: 64}
  pod: {}

# Postgres and NATS with one replica each, no TLS and no backup, and generated credentials: for a trial.
bundled:
  enabled: false
  # Empty is the cluster's default.
  storageClass: ""
  postgres:
    image: postgres:17-bookworm
    storage: 8Gi
    resources:
      requests: {cpu: 100m, memory: 256Mi}
  nats:
    image: nats:2.15.1-alpine
    # At least three times config.events.max_bytes: NATS allows itself only part of the free space.
    storage: 4Gi
    resources:
      requests: {cpu: 50m, memory: 64Mi}
    # The tenants that get a NATS user, each as TENANT or TENANT:CONSUMER,CONSUMER.
    subscribers: [default]

ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

# Runners reach what is listed here and in their pool's `egress`, and nothing else. A run reaches only the part of that which
# its own `network` allows.
networkPolicy:
  enabled: true
  # Ports on public addresses. Private, link-local and cloud metadata addresses stay closed.
  publicPorts: [22, 80, 443]
  dns:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
  # For NATS outside the cluster, put its addresses here: `to: [{ipBlock: {cidr: 10.1.2.0/24}}]`.
  nats: {port: 4222, to: [{namespaceSelector: {}}]}
  # Open only when `otlpEndpoint` is set.
  otlp: {port: 4318, to: [{namespaceSelector: {}}]}
  # Who may read /metrics, which takes no token.
  metricsFrom: [{namespaceSelector: {}}]

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Put on all three, for whatever selects them.
  labels: {}
  # Where KEDA reads the metrics: http://prometheus-operated.monitoring:9090
  prometheusUrl: ""
