apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {generation: "2"}
      containers:
      - name: main
        env: [{name: PASSWORD, value: hunter2}]
        resources:
          requests:
            cpu: "3"
