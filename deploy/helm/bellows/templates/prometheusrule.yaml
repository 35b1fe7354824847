{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- /* The Prometheus Operator names the job after the Service. */}}
{{- $matchers := printf "job=%q, namespace=%q" (include "bellows.name" $) $.Release.Namespace }}
{{- with .job }}{{ $matchers = printf "job=%q" . }}{{ end }}
{{- $disabled := .disabledAlerts | default list }}
{{- $unknown := $disabled }}
{{- $rules := list }}
{{- range (first ($.Files.Get "alerts.yaml" | fromYaml).groups).rules }}
{{- $unknown = without $unknown .alert }}
{{- if not (has .alert $disabled) }}
{{- $rules = append $rules (set . "expr" (replace `job="bellows"` $matchers .expr)) }}
{{- end }}
{{- end }}
{{- with $unknown }}{{ fail (printf "prometheusRule.disabledAlerts: alerts.yaml has no alert %s" (join ", " .)) }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ include "bellows.metadata" (dict "root" $ "namespace" .namespace "labels" .additionalLabels) }}
spec:
  groups:
    - name: bellows
      {{- with .interval }}
      interval: {{ toJson . }}
      {{- end }}
      rules:
        {{- with $rules }}{{ toYaml . | nindent 8 }}{{ end }}
        {{- with .rules }}{{ tpl (toYaml .) $ | nindent 8 }}{{ end }}
{{- end }}
{{- end }}
