# A shop's busy morning. Spot machines are the cheapest, but sell out just before the rush.
apiVersion: bellows/v1
kind: Scenario
duration: 3h
flags: [--expander=price]

nodeGroups:
  - name: spot
    capacity: {cpu: 8, memory: 32Gi}
    price: 0.12
    min: 1
    bootTime: 90s
  - name: on-demand
    capacity: {cpu: 8, memory: 32Gi}
    price: 0.38
    bootTime: 90s
  - name: gpu
    capacity: {cpu: 8, memory: 64Gi, nvidia.com/gpu: 1}
    taints: ["nvidia.com/gpu:NoSchedule"]
    price: 1.20
    max: 2
    bootTime: 3m

workloads:
  - name: logs
    kind: DaemonSet
    requests: {cpu: 200m, memory: 256Mi}
    tolerations: [nvidia.com/gpu]
  - name: web
    requests: {cpu: 1, memory: 2Gi}
    replicas: 5
    changes:
      - {at: 10m, replicas: 18}
      - {at: 40m, replicas: 34}
      - {at: 1h40m, replicas: 10}
  - name: training
    kind: StatefulSet
    requests: {cpu: 4, memory: 32Gi, nvidia.com/gpu: 1}
    tolerations: [nvidia.com/gpu]
    changes:
      - {at: 1h, replicas: 3}
      - {at: 1h20m, replicas: 0}

budgets:
  - {workload: web, maxUnavailable: 2}

faults:
  - {kind: Stockout, group: spot, at: 35m, for: 20m}
