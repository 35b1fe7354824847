apiVersion: v1
kind: ConfigMap
metadata: {{ include "bellows.metadata" (dict "root" .) }}
data: {{ include "bellows.files" . }}
{{- if and .Values.expanderPriorities (include "bellows.usesPriorities" .) }}
{{- $text := .Values.expanderPriorities }}
{{- if kindIs "map" $text }}
{{- /* Helm has made text of the keys, and the expander wants numbers. */}}
{{- $text = "" }}
{{- range $priority, $patterns := .Values.expanderPriorities }}
{{- $text = printf "%s%s: %s\n" $text $priority (toJson $patterns) }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ include "bellows.metadata" (dict "root" . "name" "cluster-autoscaler-priority-expander" "annotations" .Values.priorityConfigMapAnnotations) }}
data:
  priorities: {{ toJson $text }}
{{- end }}
