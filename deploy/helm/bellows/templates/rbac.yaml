{{- if .Values.rbac.create }}
{{- $all := include "bellows.rules" . | fromJson }}
{{- range $namespace, $rules := set $all.namespaces "" $all.cluster }}
{{- if $rules }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := include "bellows.metadata" (dict "root" $ "namespace" $namespace "clusterScoped" (empty $namespace) "annotations" $.Values.rbac.annotations) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ $metadata }}
rules:
  {{- range uniq $rules }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ (fromJson $metadata).name | toJson }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "bellows.serviceAccount" $ | toJson }}
    namespace: {{ toJson $.Release.Namespace }}
{{- end }}
{{- end }}
{{- end }}
