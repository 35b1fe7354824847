apiVersion: v2
name: bellows
description: A Kubernetes node autoscaler
version: 0.1.0
appVersion: 0.1.0
