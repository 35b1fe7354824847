{{- with .Values.podDisruptionBudget }}
{{- if and .minAvailable .maxUnavailable }}
{{- fail "podDisruptionBudget has both minAvailable and maxUnavailable: remove one" }}
{{- end }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ include "bellows.metadata" (dict "root" $ "annotations" .annotations) }}
spec:
  selector:
    matchLabels: {{ include "bellows.selector" $ }}
  {{- if .minAvailable }}
  minAvailable: {{ toJson .minAvailable }}
  {{- else if or .maxUnavailable (eq (toJson .maxUnavailable) "0") }}
  maxUnavailable: {{ toJson .maxUnavailable }}
  {{- else if eq (toJson .minAvailable) "0" }}
  minAvailable: 0
  {{- else }}
  maxUnavailable: 1
  {{- end }}
{{- end }}
