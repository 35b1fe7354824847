{{/* Every value reaches a manifest through toJson, so none is read as YAML. */}}

{{- define "bellows.name" -}}
{{- $parts := list .Release.Name .Values.nameOverride | compact | uniq }}
{{- .Values.fullnameOverride | default (join "-" $parts) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "bellows.serviceAccount" -}}
{{- $account := .Values.rbac.serviceAccount }}
{{- $account.name | default (ternary (include "bellows.name" .) "default" $account.create) }}
{{- end }}

{{- define "bellows.selector" -}}
{{- $name := .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- dict "app.kubernetes.io/name" $name "app.kubernetes.io/instance" .Release.Name | toJson }}
{{- end }}

{{/* The labels of every object, with more. It takes (list $ labels). */}}
{{- define "bellows.labels" -}}
{{- $root := first . }}
{{- $selector := include "bellows.selector" $root | fromJson }}
{{- merge $selector (last . | default dict) ($root.Values.additionalLabels | default dict) | include "bellows.texts" }}
{{- end }}

{{/*
An object's metadata. It takes a dict of `root`, and any of `name`, `namespace`, `clusterScoped`,
`labels` and `annotations`.
*/}}
{{- define "bellows.metadata" -}}
{{- $own := .root.Release.Namespace }}
{{- $namespace := ternary "" (.namespace | default $own) (.clusterScoped | default false) }}
{{- $name := include "bellows.name" .root }}
{{- /* Releases of one name in two namespaces must not share an object elsewhere. */}}
{{- if ne $namespace $own }}{{ $name = print $own (empty $namespace | ternary ":" "-") $name }}{{ end }}
{{- $metadata := dict "name" (.name | default $name) }}
{{- $_ := set $metadata "labels" (list .root .labels | include "bellows.labels" | fromJson) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
{{- with .annotations }}{{ $_ := set $metadata "annotations" (include "bellows.texts" . | fromJson) }}{{ end }}
{{- toJson $metadata }}
{{- end }}

{{/* Unlike toString, this writes a million without an exponent. */}}
{{- define "bellows.text" -}}
{{ if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end }}
{{- end }}

{{/* A map whose values are all text, as labels and annotations must be. */}}
{{- define "bellows.texts" -}}
{{- $texts := dict }}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $texts $key (include "bellows.text" $value) }}{{ end }}
{{- end }}
{{- toJson $texts }}
{{- end }}

{{/* The text of each file, by its name. */}}
{{- define "bellows.files" -}}
{{- $files := dict "config" .Values.config "policy" .Values.deschedulerPolicy }}
{{- range $name, $file := .Values.schedulerConfigs }}
{{- $_ := set $files (print "scheduler-" $name) $file }}
{{- end }}
{{- range $name, $file := $files }}
{{- if not $file }}{{ $_ := unset $files $name }}{{ end }}
{{- end }}
{{- include "bellows.texts" $files }}
{{- end }}
