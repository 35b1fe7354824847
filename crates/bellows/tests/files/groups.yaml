apiVersion: bellows/v1
kind: NodeGroups
nodeGroups:
- name: small
  max: 4
  price: 0.2
  labels: {node.kubernetes.io/instance-type: small}
- name: gpu
  price: 3
  capacity: {cpu: 8, memory: 64Gi, nvidia.com/gpu: 1}
  labels: {generation: "2", accelerator: big}
  taints: ["gpu:NoSchedule"]
