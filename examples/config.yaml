# Every section of the config file. docs/reference/config.md describes the fields.
#
#   bellows check --config=examples/config.yaml
apiVersion: bellows/v1
kind: Config

prices:                      # by the hour, in place of the provider's
  groups:
    on-premises: 0.05
  instanceTypes:
    m6i.xlarge: {onDemand: 0.192, spot: 0.07}
  spotGroups: ["-spot$"]

consolidation:               # takes effect with --consolidation=true
  minSavingPercent: 15
  maxNodeAge: 720h

disruption:
  budgets:
    - nodes: 10%
    - nodes: 1
      groups: ["^database-"]
      reasons: [consolidated, expired]
  windows:
    - effect: forbid
      days: [Mon, Tue, Wed, Thu, Fri]
      start: "09:00"
      end: "18:00"
      timeZone: Europe/Berlin
    - effect: allow          # the GPU groups get new images only at the weekend
      days: [Sat, Sun]
      groups: ["^h100-"]
      reasons: [drifted]

drift:
  enabled: true

repair:
  conditions:
    - {type: KernelDeadlock, status: "True", for: 10m}

interruption:
  taints: [example.com/spot-interruption]
  cloudSignals: true

surge:
  enabled: true
  timeout: 5m

devices:                     # for groups whose nodes have yet to show any
  - groups: ["^h100-"]
    driver: gpu.nvidia.com
    count: 8
    attributes: {type: gpu, productName: NVIDIA H100 80GB HBM3, cudaComputeCapability: {version: 9.0.0}}
    capacity: {memory: 80Gi}
