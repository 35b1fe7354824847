{{/* The provider's settings that go through a Secret, by their key in it. */}}
{{- define "bellows.secretSettings" -}}
{{- if eq .Values.cloudProvider "aws" }}
AwsAccessKeyId: {value: awsAccessKeyID, variable: AWS_ACCESS_KEY_ID}
AwsSecretAccessKey: {value: awsSecretAccessKey, variable: AWS_SECRET_ACCESS_KEY}
{{- else if eq .Values.cloudProvider "azure" }}
SubscriptionID: {value: azureSubscriptionID, variable: ARM_SUBSCRIPTION_ID}
ResourceGroup: {value: azureResourceGroup, variable: ARM_RESOURCE_GROUP}
VMType: {value: azureVMType, variable: ARM_VM_TYPE}
TenantID: {value: azureTenantID, variable: ARM_TENANT_ID}
ClientID: {value: azureClientID, variable: ARM_CLIENT_ID}
ClientSecret: {value: azureClientSecret, variable: ARM_CLIENT_SECRET}
UserAssignedIdentityID: {value: azureUserAssignedIdentityID, variable: ARM_USER_ASSIGNED_IDENTITY_ID}
{{- end }}
{{- end }}

{{/* The data of the chart's own Secret. */}}
{{- define "bellows.secretData" -}}
{{- $data := dict }}
{{- if not .Values.secretKeyRefNameOverride }}
{{- range $key, $setting := include "bellows.secretSettings" . | fromYaml }}
{{- with get $.Values $setting.value }}{{ $_ := set $data $key (b64enc .) }}{{ end }}
{{- end }}
{{- end }}
{{- toJson $data }}
{{- end }}

{{/* The provider's variables. Each value is text, or what `valueFrom` takes. */}}
{{- define "bellows.providerEnv" -}}
{{- $env := dict }}
{{- $provider := .Values.cloudProvider }}
{{- if and (eq $provider "aws") .Values.awsRegion }}
{{- $_ := set $env "AWS_REGION" (tpl .Values.awsRegion .) }}
{{- else if eq $provider "azure" }}
{{- range $value, $variable := dict
      "azureUseWorkloadIdentityExtension" "ARM_USE_WORKLOAD_IDENTITY_EXTENSION"
      "azureUseManagedIdentityExtension" "ARM_USE_MANAGED_IDENTITY_EXTENSION"
      "azureEnableForceDelete" "AZURE_ENABLE_FORCE_DELETE"
      "azureEnableVMSSEtag" "AZURE_ENABLE_VMSS_ETAG" }}
{{- if get $.Values $value }}{{ $_ := set $env $variable "true" }}{{ end }}
{{- end }}
{{- else if eq $provider "kwok" }}
{{- $_ := set $env "KWOK_PROVIDER_CONFIGMAP" .Values.kwokConfigMapName }}
{{- end }}
{{- $own := .Values.secretKeyRefNameOverride }}
{{- range $key, $setting := include "bellows.secretSettings" . | fromYaml }}
{{- if or $own (get $.Values $setting.value) }}
{{- /* The chart cannot tell which keys a user's own Secret has. */}}
{{- $source := dict "name" ($own | default (include "bellows.name" $)) "key" $key "optional" (not (empty $own)) }}
{{- $_ := set $env $setting.variable (dict "secretKeyRef" $source) }}
{{- end }}
{{- end }}
{{- toJson $env }}
{{- end }}

{{/* The container's `env`. The user's variables replace the provider's. */}}
{{- define "bellows.env" -}}
{{- $all := include "bellows.providerEnv" . | fromJson }}
{{- range $name, $value := .Values.extraEnv }}{{ $_ := set $all $name $value }}{{ end }}
{{- range $kind, $variables := dict "configMapKeyRef" .Values.extraEnvConfigMaps "secretKeyRef" .Values.extraEnvSecrets }}
{{- range $name, $source := $variables }}
{{- $_ := set $all $name (dict $kind (merge (dict) $source (dict "name" (include "bellows.name" $)))) }}
{{- end }}
{{- end }}
{{- /* A value can refer only to variables that come before it. */}}
{{- $sourced := list }}
{{- $texts := list }}
{{- range $name, $value := $all }}
{{- if kindIs "map" $value }}
{{- $sourced = append $sourced (dict "name" $name "valueFrom" $value) }}
{{- else if not (kindIs "invalid" $value) }}
{{- $texts = append $texts (dict "name" $name "value" (include "bellows.text" $value)) }}
{{- end }}
{{- end }}
{{- concat $sourced $texts | default list | toJson }}
{{- end }}

{{/*
Arguments or variables, with each $ doubled so that the kubelet keeps it, but for that of a $(NAME)
which may name one of the container's variables. It takes (list $ text).
*/}}
{{- define "bellows.forKubelet" -}}
{{- $names := list }}
{{- range include "bellows.env" (first .) | fromJsonArray }}{{ $names = append $names (regexQuoteMeta .name) }}{{ end }}
{{- if include "bellows.envFrom" (first .) | fromJsonArray }}{{ $names = append $names `[\w.-]+` }}{{ end }}
{{- $text := last . | replace "$" "$$" }}
{{- with $names }}{{ $text = regexReplaceAll (printf `\$(\$\((?:%s)\))` (join "|" .)) $text "${1}" }}{{ end }}
{{- $text }}
{{- end }}

{{- define "bellows.envFrom" -}}
{{- $sources := list }}
{{- range list (list "secretRef" .Values.envFromSecret) (list "configMapRef" .Values.envFromConfigMap) }}
{{- $kind := first . }}
{{- range kindIs "slice" (last .) | ternary (last .) (rest .) | compact }}
{{- $sources = append $sources (dict $kind (dict "name" .)) }}
{{- end }}
{{- end }}
{{- toJson $sources }}
{{- end }}
