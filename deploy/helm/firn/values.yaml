# docs/deploy.md says how these work together.

image:
  # Both are required: build deploy/Dockerfile, and push it to a registry of yours.
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  # The names of Secrets.
  pullSecrets: []

# The number of brokers. More than one needs etcd.
replicas: 1

# That of a topic which is created without one. With 2 or more, an acks=all record is
# in the bucket before it is acknowledged, on one broker too.
replicationFactor: 3

bucket:
  # Required: s3://NAME or s3://NAME/PREFIX.
  url: ""
  # Required, unless there is an endpoint.
  region: ""
  # The URL of an S3 server other than AWS.
  endpoint: ""
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, where there is no role.
  secretName: ""

serviceAccount:
  create: true
  # Unset, it is named as the StatefulSet is.
  name: ""
  # The IAM role, for IRSA. EKS Pod Identity needs nothing here.
  roleArn: ""
  annotations: {}

# SASL logins, and ACLs.
auth:
  enabled: true
  # Required if enabled: a Secret whose key "password" is that of the superuser, admin.
  secretName: ""

tls:
  enabled: true
  # Required if enabled: a Secret with tls.crt and tls.key.
  secretName: ""
  # Its key for the authority, which Prometheus and commands in the pod are to trust.
  # Empty, they trust the public ones.
  caKey: ca.crt

etcd:
  # Each is http://HOST:PORT or https://HOST:PORT.
  endpoints: []
  # Unset, it is /firn/NAMESPACE/NAME.
  prefix: ""
  # A Secret whose ca.crt is to be trusted.
  caSecretName: ""
  # A Secret with a client's tls.crt and tls.key. It may be the same one.
  certSecretName: ""
  user: ""
  # A Secret whose key "password" is that user's.
  passwordSecretName: ""

# Broker settings, as in docs/configuration.md. For example, num.partitions: 6
settings: {}

# For one start after a volume is lost. What was only on that volume is given up.
takeOver: false

log:
  level: info
  format: json

persistence:
  size: 100Gi
  # Unset, it is the cluster's default.
  storageClass: ""

# Firn keeps its heap within the limit.
resources:
  requests:
    cpu: "1"
    memory: 2Gi
  limits:
    memory: 2Gi

# For moving the partitions, and the last upload.
terminationGracePeriodSeconds: 600

# DoNotSchedule insists that the brokers are spread evenly over zones.
zoneSpread: ScheduleAnyway

# For the Prometheus Operator.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
  # Required with auth: a Secret with the "username" and "password" of a user who
  # may describe the cluster.
  secretName: ""

clusterDomain: cluster.local
# The name of the StatefulSet and of the bootstrap Service. Unset, it is the release's,
# with -firn after it unless it has firn in it.
fullnameOverride: ""

# The rest are Kubernetes' own fields.

# For example, {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector:4318"}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  # This lets the broker write to its volume, and read its Secrets.
  fsGroup: 65532
  # Otherwise each start would walk the volume, and open every file to the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
