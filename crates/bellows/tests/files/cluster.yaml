# Three nodes of one pool: one busy, one pinned by a pod, and one whose pod could move.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: busy
    uid: n1
    labels: {node.kubernetes.io/instance-type: small, generation: "2"}
  status:
    capacity: {cpu: "4", memory: 16Gi, pods: "110"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: pinned
    uid: n2
    labels: {node.kubernetes.io/instance-type: small, generation: "2"}
  status:
    capacity: {cpu: "4", memory: 16Gi, pods: "110"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: spare
    uid: n3
    labels: {node.kubernetes.io/instance-type: small, generation: "2"}
  status:
    capacity: {cpu: "4", memory: 16Gi, pods: "110"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-5d8f-a
    namespace: shop
    uid: p1
    labels: {app: web}
    annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d8f, controller: true}]
  spec:
    nodeName: busy
    containers:
    - name: main
      command: [serve, hunter2]
      env: [{name: PASSWORD, value: hunter2}]
      resources: {requests: {cpu: "3"}}
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata: {name: notebook, namespace: shop, uid: p2}
  spec:
    nodeName: pinned
    containers: [{name: main, resources: {requests: {cpu: 1500m}}}]
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    name: cache-7c9b-a
    namespace: shop
    uid: p3
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: cache-7c9b, controller: true}]
  spec:
    nodeName: spare
    containers: [{name: main, resources: {requests: {cpu: 1500m}}}]
  status: {phase: Running}
- apiVersion: v1
  kind: Secret
  metadata: {name: login, namespace: shop, uid: s1}
  stringData: {password: hunter2}
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata:
    name: shared
    uid: c1
    annotations: {storageclass.kubernetes.io/is-default-class: "true"}
  provisioner: disks.example
  volumeBindingMode: WaitForFirstConsumer
  parameters: {password: hunter2}
