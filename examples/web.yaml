# A Deployment to try on the cluster in shop.yaml:
#
#   bellows plan -f examples/shop.yaml -f examples/web.yaml
apiVersion: apps/v1
kind: Deployment
metadata: {name: storefront, namespace: shop}
spec:
  replicas: 6
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      containers:
        - name: main
          image: registry.example.com/storefront
          resources:
            requests: {cpu: 1500m, memory: 2Gi}
