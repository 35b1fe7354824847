{{- with .Values.rbac.serviceAccount }}
{{- if and .create $.Values.rbac.create }}
{{- $annotations := dict }}
{{- range $key, $value := include "bellows.texts" .annotations | fromJson }}
{{- $_ := set $annotations (tpl $key $) (tpl $value $) }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ include "bellows.metadata" (dict "root" $ "name" (include "bellows.serviceAccount" $) "annotations" $annotations) }}
automountServiceAccountToken: {{ toJson .automountServiceAccountToken }}
{{- end }}
{{- end }}
