{{- with .Values.serviceMonitor }}
{{- if .enabled }}
{{- if not $.Values.service.create }}{{ fail "a ServiceMonitor scrapes the Service: set service.create to true" }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ include "bellows.metadata" (dict "root" $ "namespace" .namespace "labels" .selector "annotations" .annotations) }}
spec:
  namespaceSelector:
    matchNames: [{{ toJson $.Release.Namespace }}]
  selector:
    matchLabels: {{ include "bellows.selector" $ }}
  endpoints:
    - port: {{ toJson $.Values.service.portName }}
      {{- /* The metrics of cost and of descheduling have a `namespace` of their own. */}}
      honorLabels: true
      {{- range $field, $value := pick . "interval" "path" "relabelings" "metricRelabelings" }}
      {{- if $value }}
      {{ $field }}: {{- tpl (toYaml $value) $ | nindent 8 }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
