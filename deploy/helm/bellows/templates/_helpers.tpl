{{/* Every value reaches a manifest through toJson, so none is read as YAML or as a template. */}}

{{- define "bellows.selector" -}}
{{ dict "app.kubernetes.io/name" .Chart.Name "app.kubernetes.io/instance" .Release.Name | toJson }}
{{- end }}

{{- define "bellows.metadata" -}}
name: {{ toJson .Release.Name }}
namespace: {{ toJson .Release.Namespace }}
labels: {{ include "bellows.selector" . }}
{{- end }}

{{/* Unlike toString, this writes a million without an exponent. */}}
{{- define "bellows.text" -}}
{{ if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end }}
{{- end }}

{{/* The text of each file, by its name. */}}
{{- define "bellows.files" -}}
{{- $files := dict "config" .Values.config "policy" .Values.deschedulerPolicy }}
{{- range $name, $file := .Values.schedulerConfigs }}
{{- $_ := set $files (print "scheduler-" $name) $file }}
{{- end }}
{{- $texts := dict }}
{{- range $name, $file := $files }}
{{- if $file }}{{ $_ := set $texts $name (include "bellows.text" $file) }}{{ end }}
{{- end }}
{{- toJson $texts }}
{{- end }}

{{- define "bellows.args" -}}
{{- $provider := required "set provider to one of `bellows providers`, such as aws" .Values.provider }}
{{- $args := list (print "--cloud-provider=" $provider) (print "--namespace=" .Release.Namespace) }}
{{- range $name, $_ := include "bellows.files" . | fromJson }}
{{- $flag := get (dict "config" "config" "policy" "policy-config-file") $name | default "scheduler-config-file" }}
{{- $args = append $args (printf "--%s=/etc/bellows/%s" $flag $name) }}
{{- end }}
{{- if .Values.cloudConfigSecret }}
{{- $args = append $args "--cloud-config=/etc/bellows-cloud/cloud-config" }}
{{- end }}
{{- range $name, $values := .Values.flags }}
{{- if has $name (list "address" "cloud-provider" "namespace") }}
{{- fail (printf "remove flags.%s: the chart's probe or roles depend on it, so the chart decides it" $name) }}
{{- end }}
{{- range kindIs "slice" $values | ternary $values (list $values) }}
{{- if not (kindIs "invalid" .) }}
{{- $args = append $args (printf "--%s=%s" $name (include "bellows.text" .)) }}
{{- end }}
{{- end }}
{{- end }}
{{- /* The kubelet would expand $(NAME), and reads $$ as $. */}}
{{- toJson $args | replace "$" "$$" }}
{{- end }}
