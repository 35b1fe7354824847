apiVersion: v1
kind: Service
metadata:
  {{- include "bellows.metadata" . | nindent 2 }}
spec:
  selector: {{ include "bellows.selector" . }}
  ports:
    - {name: http, port: 8085, targetPort: http}
