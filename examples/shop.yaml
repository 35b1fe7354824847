# A small cluster, cut down from `kubectl get -o yaml`, for the examples in the manual:
#
#   bellows plan -f examples/shop.yaml
#
# One pod is too large for any node group, and the node general-3 is nearly idle but cannot go.
apiVersion: bellows/v1
kind: NodeGroups
nodeGroups:
  - {name: general, labels: {pool: general}, min: 1, max: 10, price: 0.19}
  - name: highmem
    labels: {pool: highmem}
    capacity: {cpu: 8, memory: 64Gi}
    taints: ["dedicated=analytics:NoSchedule"]
    max: 2
    price: 0.5
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: general-1, uid: node-1, labels: {pool: general}}
    status:
      capacity: {cpu: "4", memory: 16Gi, pods: "110"}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: v1
    kind: Node
    metadata: {name: general-2, uid: node-2, labels: {pool: general}}
    status:
      capacity: {cpu: "4", memory: 16Gi, pods: "110"}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: v1
    kind: Node
    metadata: {name: general-3, uid: node-3, labels: {pool: general}}
    status:
      capacity: {cpu: "4", memory: 16Gi, pods: "110"}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: v1
    kind: Pod
    metadata:
      name: db-0
      namespace: shop
      uid: pod-1
      ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}]
    spec:
      nodeName: general-1
      containers: [{name: main, resources: {requests: {cpu: "3", memory: 10Gi}}}]
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: db-1
      namespace: shop
      uid: pod-2
      ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}]
    spec:
      nodeName: general-2
      containers: [{name: main, resources: {requests: {cpu: "3", memory: 10Gi}}}]
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: cache-0
      namespace: shop
      uid: pod-3
      ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: cache, controller: true}]
    spec:
      nodeName: general-3
      containers: [{name: main, resources: {requests: {cpu: 500m, memory: 2Gi}}}]
      volumes: [{name: scratch, emptyDir: {}}]
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata: {name: report, namespace: shop, uid: pod-4}
    spec:
      containers: [{name: main, resources: {requests: {cpu: "2", memory: 24Gi}}}]
    status:
      phase: Pending
      conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]
