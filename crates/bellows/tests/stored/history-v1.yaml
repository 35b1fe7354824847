apiVersion: v1
kind: ConfigMap
metadata: {name: cluster-autoscaler-status, namespace: kube-system}
data:
  bellows-history: |
    {"version":1,"dropped":4,"nodeEvents":[7],"entries":[
    {"time":"2030-01-30T08:00:00Z","kind":"ScaleDown","message":"removed 2 empty nodes of batch","reason":"empty","groups":["batch"],"nodes":["batch-1","batch-2"],"outcome":{"time":"2030-01-30T08:00:06Z","failed":false,"message":"deleted node batch-1 of batch"},"merged":{"entries":2,"until":"2030-01-30T08:20:00Z"}},
    {"time":"2030-01-31T03:12:04Z","kind":"ScaleDown","message":"removing underutilized node general-7 of general: it is 18% used, and has been unneeded for 10m; evicts 1 pod of shop/web-api; saves $0.20/h","reason":"underutilized","groups":["general"],"nodes":["general-7"],"workloads":[{"kind":"Deployment","name":"shop/web-api","count":1,"pods":["web-api-66b8f-k2m4p"]}],"outcome":{"time":"2030-01-31T03:12:45Z","failed":false,"message":"deleted node general-7 of general"}},
    {"time":"2030-01-31T09:00:01Z","kind":"ScaleUp","message":"scaling up general from 1 to 4 nodes for 12 pods of shop/web: cheapest at $0.20/h a node","groups":["general"],"workloads":[{"kind":"Deployment","name":"shop/web","count":12,"pods":["web-5d9c7-aaaaa"]}],"outcome":{"time":"2030-01-31T09:00:02Z","failed":true,"message":"the request for nodes failed, so the group is backed off: sold out\u001b[2J"}},
    {"time":"2030-01-31T09:05:02Z","kind":"ScaleUp","message":"scaling up general from 1 to 4 nodes for 12 pods of shop/web: cheapest at $0.20/h a node","groups":["general"],"workloads":[{"kind":"Deployment","name":"shop/web","count":12,"pods":["web-5d9c7-aaaaa"]}],"outcome":{"time":"2030-01-31T09:05:03Z","failed":false,"message":"the cloud accepted the request"}},
    {"time":"2030-01-31T09:09:00Z","kind":"Wait","message":"12 pods of shop/web were scheduled after waiting up to 9m","groups":["general"],"nodes":["general-8"],"workloads":[{"kind":"Deployment","name":"shop/web","count":12,"pods":["web-5d9c7-aaaaa"]}],"wait":{"seconds":540.0,"deciding":300.5,"cloud":181.0,"booting":58.0,"scheduling":0.5,"why":"the scale-up of general failed, so the group is backed off: sold out"}},
    {"time":"2030-01-31T10:00:00Z","kind":"NoScaleUp","message":"no scale-up for 1 pod of ml/train-31415926: general: max node group size reached (4)","workloads":[{"kind":"Job","name":"ml/train-31415926","count":1,"pods":["train-31415926-x7x7x"]}]},
    {"time":"2030-01-31T11:00:00Z","kind":"CloudOutage","message":"could not read the node groups from the cloud provider, so they are not scaled: timed out"}
    ]}
