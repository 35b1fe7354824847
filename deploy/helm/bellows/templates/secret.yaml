{{- with include "bellows.secretData" . | fromJson }}
apiVersion: v1
kind: Secret
metadata: {{ include "bellows.metadata" (dict "root" $) }}
data: {{ toJson . }}
{{- end }}
