apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "bellows.metadata" . | nindent 2 }}
data: {{ include "bellows.files" . }}
