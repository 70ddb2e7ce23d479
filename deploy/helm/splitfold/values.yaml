# An image built from deploy/Dockerfile.
image:
  repository: ""
  tag: ""
  pullSecrets: []

# A Secret of variables for every process. It needs SPLITFOLD_ADMIN_KEY, and may hold
# SPLITFOLD_KAFKA_USER, SPLITFOLD_KAFKA_PASSWORD, SPLITFOLD_POSTGRES, AWS_ACCESS_KEY_ID and the like.
secret: ""

# s3:// URLs. Pods keep nothing but caches.
bucket: ""
warehouse: ""

prefix: splitfold

kafka:
  brokers: []
  # plain, scram-sha-256 or scram-sha-512. Each of these three settings turns TLS on.
  sasl: ""
  # A Secret with ca.crt, and one with tls.crt and tls.key for mutual TLS.
  caSecret: ""
  certificateSecret: ""

# HTTPS, also between the processes.
tls:
  # A Secret with tls.crt and tls.key, and with ca.crt if privateCA is true. It may be renewed in place.
  secret: ""
  privateCA: false
  # A name in the certificate.
  serverName: ""

# Any other flags of splitfold serve, without their hyphens. Each role may have its own too.
settings: {}

# Whether the pods' first addresses are IPv6.
ipv6: false

service:
  type: ClusterIP
  port: 7420
  annotations: {}

serviceAccount:
  annotations: {}

# One Deployment each. A role may also have nodeSelector, tolerations, affinity and podAnnotations.
# Kafka's groups give no work to more pods than there are shards, api aside. GOMEMLIMIT is 90% of limits.memory.
roles:
  api:
    replicas: 2
    resources: {requests: {cpu: 1, memory: 2Gi}, limits: {memory: 4Gi}}
    autoscaling: {max: 10}
  intake:
    replicas: 2
    resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {memory: 1Gi}}
    autoscaling: {max: 8, group: intake, lagSeconds: 10}
  assignments:
    replicas: 2
    resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 2Gi}}
    autoscaling: {max: 8, group: assignments, lagSeconds: 2}
  fold:
    replicas: 2
    resources: {requests: {cpu: 2, memory: 4Gi, ephemeral-storage: 20Gi}, limits: {memory: 8Gi}}
    # A new pod first loads its shards, which itself makes lag.
    autoscaling: {max: 8, group: fold, lagSeconds: 60}
  sinks:
    replicas: 1
    resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 2Gi}}
    # Parquet files are published every 30 seconds, so that much lag is usual.
    autoscaling: {max: 8, group: parquet|postgres, lagSeconds: 120}

# Stops every pod, and the scaling. args, such as [backup, "s3://acme-backups/monday"] or [reshard, 16], are then run
# as a Job. It may have all else that a role may. It can load every shard, so give it what all fold pods have together.
maintenance:
  enabled: false
  args: []
  resources: {requests: {cpu: 2, memory: 8Gi, ephemeral-storage: 40Gi}, limits: {memory: 16Gi}}

# A PodMonitor and a PrometheusRule for the Prometheus Operator, and a ConfigMap for Grafana's sidecar.
monitoring:
  enabled: false
  # A Secret whose entry "key" is a key with the role read.
  keySecret: ""
  labels: {}

# KEDA runs a role on one pod for each lagSeconds that its group is behind, or on as many as keep
# their CPU at cpuPercent of the request, whichever is more, from replicas up to max.
autoscaling:
  enabled: false
  # The Prometheus that has the metrics of monitoring.
  prometheus: ""
  cpuPercent: 70
