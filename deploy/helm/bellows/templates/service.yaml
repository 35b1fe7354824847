{{- with .Values.service }}
{{- if .create }}
apiVersion: v1
kind: Service
metadata: {{ include "bellows.metadata" (dict "root" $ "labels" .labels "annotations" .annotations) }}
spec:
  type: {{ toJson .type }}
  {{- with .clusterIP }}
  clusterIP: {{ toJson . }}
  {{- end }}
  selector: {{ include "bellows.selector" $ }}
  ports:
    - {{ dict "name" .portName "port" .servicePort "targetPort" "http" | toJson }}
{{- end }}
{{- end }}
