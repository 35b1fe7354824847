# A key that Cluster Autoscaler's chart has too means the same here. Any key that is not below is refused.
# Values marked (tpl) are Helm templates, as they are there. All others are taken as they are written.

image:
  # No image is published: build one with `cargo xtask image`, and name your copy here.
  repository: bellows
  # By default the chart's appVersion and the cloudProvider, as in 0.1.0-aws.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

## Node groups

# One of `bellows providers`.
cloudProvider: aws

autoDiscovery:
  # Finds this cluster's groups on aws, azure and clusterapi. (tpl)
  clusterName: ""
  # aws: the tags that a group must have, each as KEY or KEY=VALUE. (tpl)
  tags:
    - k8s.io/cluster-autoscaler/enabled
    - k8s.io/cluster-autoscaler/{{ .Values.autoDiscovery.clusterName }}
  # clusterapi: the groups' namespace, and their labels, such as [{team: red}].
  namespace: ""
  labels: []

# Groups by name, such as [{name: workers, minSize: 0, maxSize: 10}].
autoscalingGroups: []
# gce: the same, with the start of the groups' names as `name`. (tpl)
autoscalingGroupsnamePrefix: []

## Flags and files

# Flags, without their dashes. A list repeats its flag, and so do keys that differ after an underscore.
# A key with no value is a bare flag. $(NAME) stands for one of the variables below, or else stays text.
#   extraArgs: {expander: "priority,least-waste", scale-down-unneeded-time: 5m}
extraArgs: {}
# Whole arguments, which come last, such as ["--v=4"].
customArgs: []

# The priority expander's ConfigMap, such as {20: [".*spot.*"], 10: [".*"]}, or its text.
expanderPriorities:
priorityConfigMapAnnotations: {}

# Files, each as YAML or as text (`--set-file`). Changing one restarts the pods.
# For --config.
config:
# For --policy-config-file.
deschedulerPolicy:
# For --scheduler-config-file, each under a name of your choice.
schedulerConfigs:

# For --cloud-config: a Secret with the key `cloud-config`, or else the path of a file that you mount.
cloudConfigSecret: ""
cloudConfigPath: ""

## Providers

# (tpl)
awsRegion: ""
# Not needed with an IAM role: see rbac.serviceAccount.annotations.
awsAccessKeyID: ""
awsSecretAccessKey: ""

azureSubscriptionID: ""
azureResourceGroup: ""
azureVMType: ""
azureTenantID: ""
azureClientID: ""
azureClientSecret: ""
azureUseWorkloadIdentityExtension: false
azureUseManagedIdentityExtension: false
azureUserAssignedIdentityID: ""
azureEnableForceDelete: false
azureEnableVMSSEtag: false

# A Secret of your own, in place of the one that the chart makes of the values above. Its keys are
# AwsAccessKeyId and AwsSecretAccessKey, or SubscriptionID, ResourceGroup, VMType, TenantID, ClientID,
# ClientSecret and UserAssignedIdentityID.
secretKeyRefNameOverride: ""

# How the workload cluster and then the management cluster are reached: incluster-incluster,
# incluster-kubeconfig, kubeconfig-incluster, kubeconfig-kubeconfig or single-kubeconfig.
clusterAPIMode: incluster-incluster
# The management cluster's kubeconfig. Mount it with extraVolumeSecrets.
clusterAPICloudConfigPath: /etc/kubernetes/mgmt-kubeconfig
# The workload cluster's kubeconfig, and a Secret to mount as its folder.
clusterAPIWorkloadKubeconfigPath: /etc/kubernetes/value
clusterAPIKubeconfigSecret: ""
# With kubeconfig-incluster, the workload cluster's namespace for the lease and the status. By default kube-system.
clusterAPIConfigMapsNamespace: ""

kwokConfigMapName: kwok-provider-config

## Rights

rbac:
  # The roles grant what the flags and files above need, and no more.
  create: true
  annotations: {}
  # More rules for the ClusterRole, such as for a file that you mount yourself, which the chart cannot read.
  additionalRules: []
  serviceAccount:
    create: true
    # By default the release's name, or `default` if the chart does not create the account.
    name: ""
    # Such as {eks.amazonaws.com/role-arn: "arn:aws:iam::123456789012:role/bellows"}. (tpl)
    annotations: {}
    automountServiceAccountToken: true

## Monitoring

service:
  create: true
  type: ClusterIP
  clusterIP: ""
  servicePort: 8085
  portName: http
  labels: {}
  annotations: {}

# These two need the Prometheus Operator. An empty `namespace` is the release's.
serviceMonitor:
  enabled: false
  namespace: monitoring
  # The labels by which your Prometheus selects ServiceMonitors.
  selector:
    release: prometheus-operator
  annotations: {}
  interval: 10s
  path: /metrics
  # (tpl)
  relabelings:
  metricRelabelings:

# The alerts of alerts.yaml.
prometheusRule:
  enabled: false
  namespace: monitoring
  # The labels by which your Prometheus selects PrometheusRules.
  additionalLabels: {}
  interval: ""
  # The `job` label of Bellows' metrics, if they are not scraped through the ServiceMonitor.
  job: ""
  # Names of alerts to leave out.
  disabledAlerts: []
  # Rules of your own. (tpl)
  rules: []

## The Deployment

# Objects are named after the release. The first of these adds a suffix, and the second replaces the name.
nameOverride: ""
fullnameOverride: ""
# For every object, and the pods.
additionalLabels: {}

# One replica leads, and the others stand by.
replicaCount: 1
revisionHistoryLimit: 10
updateStrategy: {}
deployment:
  annotations: {}
podLabels: {}
podAnnotations: {}

# Give minAvailable or maxUnavailable. With neither, maxUnavailable is 1. For no budget, set this key to null.
podDisruptionBudget:
  annotations: {}

# Variables by name. A value is text, or what a container's `valueFrom` takes. In text, $(NAME) can stand for
# a variable that is not text, or whose name sorts earlier.
extraEnv: {}
# Variables from one key each, such as {TOKEN: {name: my-secret, key: token}}.
extraEnvSecrets: {}
extraEnvConfigMaps: {}
# Variables from all keys. Each takes a name, or a list of names.
envFromSecret:
envFromConfigMap:

# Secrets to mount, such as {certs: {name: my-secret, mountPath: /certs}}.
extraVolumeSecrets: {}
extraVolumes: []
extraVolumeMounts: []

# These have the meaning that they have in a container.
resources:
  requests: {cpu: 100m, memory: 128Mi}
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# These have the meaning that they have in a pod.
affinity: {}
dnsConfig: {}
dnsPolicy: ClusterFirst
hostNetwork: false
initContainers: []
nodeSelector: {}
priorityClassName: system-cluster-critical
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
tolerations: []
# A constraint without a labelSelector gets one that selects Bellows' pods.
topologySpreadConstraints: []

# More objects to install, each as YAML or as text. (tpl)
extraObjects: []
