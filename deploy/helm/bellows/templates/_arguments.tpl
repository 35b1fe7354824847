{{/* The container's arguments. */}}
{{- define "bellows.args" -}}
{{- $namespace := .Release.Namespace }}
{{- if and (eq .Values.cloudProvider "clusterapi") (eq .Values.clusterAPIMode "kubeconfig-incluster") }}
{{- $namespace = .Values.clusterAPIConfigMapsNamespace | default "kube-system" }}
{{- end }}
{{- $args := list (print "--cloud-provider=" .Values.cloudProvider) (print "--namespace=" $namespace) }}
{{- range list "groupArgs" "fileArgs" "userArgs" }}
{{- $args = concat $args (include (print "bellows." .) $ | fromJsonArray) }}
{{- end }}
{{- toJson $args }}
{{- end }}

{{- define "bellows.groupArgs" -}}
{{- $provider := .Values.cloudProvider }}
{{- $discovery := .Values.autoDiscovery }}
{{- $cluster := tpl ($discovery.clusterName | default "") . }}
{{- $rules := list }}
{{- if and (eq $provider "aws") $cluster }}
{{- $tags := $discovery.tags | default list | join "," | required "autoDiscovery.tags is empty: name at least one tag" }}
{{- /* The second pass is for a clusterName that is a template itself. */}}
{{- $rules = list (print "asg:tag=" (tpl (tpl $tags .) .)) }}
{{- else if and (eq $provider "azure") $cluster }}
{{- $rules = list (print "label:cluster-autoscaler-enabled=true,cluster-autoscaler-name=" $cluster) }}
{{- else if eq $provider "gce" }}
{{- range .Values.autoscalingGroupsnamePrefix }}
{{- $rules = append $rules (printf "mig:namePrefix=%s,min=%d,max=%d" (tpl .name $) (int64 .minSize) (int64 .maxSize)) }}
{{- end }}
{{- else if eq $provider "clusterapi" }}
{{- $parts := list }}
{{- with $cluster }}{{ $parts = append $parts (print "clusterName=" .) }}{{ end }}
{{- with $discovery.namespace }}{{ $parts = append $parts (print "namespace=" .) }}{{ end }}
{{- range $discovery.labels }}
{{- range $key, $value := . }}{{ $parts = append $parts (print $key "=" (include "bellows.text" $value)) }}{{ end }}
{{- end }}
{{- with $parts }}{{ $rules = list (print "clusterapi:" (join "," .)) }}{{ end }}
{{- end }}
{{- $args := list }}
{{- range .Values.autoscalingGroups }}
{{- $args = append $args (printf "--nodes=%d:%d:%s" (int64 .minSize) (int64 .maxSize) .name) }}
{{- end }}
{{- range $rules }}{{ $args = append $args (print "--node-group-auto-discovery=" .) }}{{ end }}
{{- toJson $args }}
{{- end }}

{{- define "bellows.fileArgs" -}}
{{- $args := list }}
{{- range $name, $_ := include "bellows.files" . | fromJson }}
{{- $flag := get (dict "config" "config" "policy" "policy-config-file") $name | default "scheduler-config-file" }}
{{- $args = append $args (printf "--%s=/etc/bellows/%s" $flag $name) }}
{{- end }}
{{- $cloudConfigs := list .Values.cloudConfigPath (and .Values.cloudConfigSecret "/etc/bellows-cloud/cloud-config") }}
{{- if eq .Values.cloudProvider "clusterapi" }}
{{- $mode := .Values.clusterAPIMode }}
{{- if not (hasPrefix "incluster-" $mode) }}
{{- $args = append $args (print "--kubeconfig=" .Values.clusterAPIWorkloadKubeconfigPath) }}
{{- end }}
{{- if eq $mode "kubeconfig-incluster" }}
{{- $args = append $args "--clusterapi-cloud-config-authoritative" }}
{{- else if has $mode (list "incluster-kubeconfig" "kubeconfig-kubeconfig") }}
{{- $cloudConfigs = compact $cloudConfigs | default (list .Values.clusterAPICloudConfigPath) }}
{{- end }}
{{- end }}
{{- range $index, $path := compact $cloudConfigs }}
{{- if $index }}{{ fail "cloudConfigSecret and cloudConfigPath both name the file for --cloud-config: remove one" }}{{ end }}
{{- $args = append $args (print "--cloud-config=" $path) }}
{{- end }}
{{- toJson $args }}
{{- end }}

{{- define "bellows.userArgs" -}}
{{- $args := list }}
{{- range $key, $values := .Values.extraArgs }}
{{- $flag := print "--" (splitList "_" $key | first) }}
{{- /* A key with no value is a bare flag. But for these three, it removes a default of Cluster Autoscaler's chart. */}}
{{- $isRemoved := and (kindIs "invalid" $values) (has $key (list "logtostderr" "stderrthreshold" "v")) }}
{{- range kindIs "slice" $values | ternary $values (ternary (list) (list $values) $isRemoved) }}
{{- $args = append $args (kindIs "invalid" . | ternary $flag (print $flag "=" (include "bellows.text" .))) }}
{{- end }}
{{- end }}
{{- $args = concat $args (.Values.customArgs | default list) }}
{{- $flags := include "bellows.parseFlags" $args | fromJson }}
{{- range $flag, $fix := dict "address" "the probe and the Service use port 8085" "cloud-provider" "set cloudProvider" "namespace" "it is the release's namespace" }}
{{- if hasKey $flags $flag }}{{ fail (printf "remove --%s from extraArgs and customArgs: %s" $flag $fix) }}{{ end }}
{{- end }}
{{- toJson $args }}
{{- end }}

{{/* Each flag's last value in a list of arguments, as the binary reads them. A flag with no value is "true". */}}
{{- define "bellows.parseFlags" -}}
{{- $flags := dict }}
{{- $awaitsValue := "" }}
{{- range . }}
{{- if hasPrefix "-" . }}
{{- $parts := regexReplaceAll "^--?" . "" | splitn "=" 2 }}
{{- $name := replace "_" "-" $parts._0 }}
{{- $_ := set $flags $name (contains "=" . | ternary $parts._1 "true") }}
{{- $awaitsValue = contains "=" . | ternary "" $name }}
{{- else if $awaitsValue }}
{{- /* `--name false` sets a boolean flag to true. */}}
{{- if not (regexMatch "^(?i:[01tf]|true|false)$" .) }}{{ $_ := set $flags $awaitsValue . }}{{ end }}
{{- $awaitsValue = "" }}
{{- end }}
{{- end }}
{{- toJson $flags }}
{{- end }}

{{- define "bellows.flags" -}}
{{- include "bellows.args" . | fromJsonArray | include "bellows.parseFlags" }}
{{- end }}

{{/* Not empty if the priority expander is used. */}}
{{- define "bellows.usesPriorities" -}}
{{- if get (include "bellows.flags" . | fromJson) "expander" | nospace | splitList "," | has "priority" }}true{{ end }}
{{- end }}
