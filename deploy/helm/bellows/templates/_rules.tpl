{{/*
The rules that the flags and files need. `cluster` has those for the ClusterRole, and `namespaces`
those for a Role in each namespace.
*/}}
{{- define "bellows.rules" -}}
{{- $flags := include "bellows.flags" . | fromJson }}
{{- $on := dict "leader-elect" true "write-status-configmap" true "scale-down-enabled" true }}
{{- range $flag, $value := $flags }}{{ $_ := set $on $flag (has (lower $value) (list "1" "t" "true")) }}{{ end }}
{{- $files := include "bellows.files" . | fromJson }}
{{- $facts := dict "root" . "flags" $flags "on" $on "writes" (not (get $on "dry-run")) }}
{{- $_ := set $facts "config" (get $files "config" | fromYaml) }}
{{- $_ := set $facts "policy" (get $files "policy" | fromYaml) }}
{{- $cluster := .Values.rbac.additionalRules | default list }}
{{- $namespaces := dict }}

{{- /* With --kubeconfig, the cluster that is scaled is another one, and so are the credentials. */}}
{{- $isRemote := get $flags "kubeconfig" }}
{{- if not $isRemote }}
{{- range list "scaling" "demand" "descheduling" }}
{{- $cluster = concat $cluster (include (print "bellows.rules." .) $facts | fromYamlArray) }}
{{- end }}
{{- $_ := set $namespaces .Release.Namespace (include "bellows.rules.own" $facts | fromYamlArray) }}
{{- range $facts.policy.metricsProviders }}
{{- with ((.prometheus).authToken).secretReference }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list .name) "verbs" (list "get") }}
{{- $_ := set $namespaces .namespace (append (get $namespaces .namespace | default list) $rule) }}
{{- end }}
{{- end }}
{{- end }}

{{- $isManagedElsewhere := or (get $flags "cloud-config") (and $isRemote (not (get $on "clusterapi-cloud-config-authoritative"))) }}
{{- if and (eq .Values.cloudProvider "clusterapi") (not $isManagedElsewhere) }}
{{- $rules := include "bellows.rules.clusterapi" $facts | fromYamlArray }}
{{- /* A discovery flag of the user's own may reach beyond the one namespace. */}}
{{- $discoversMore := hasKey (include "bellows.userArgs" . | fromJsonArray | include "bellows.parseFlags" | fromJson) "node-group-auto-discovery" }}
{{- with and (not $discoversMore) .Values.autoDiscovery.namespace }}
{{- $_ := set $namespaces . (concat (get $namespaces . | default list) $rules) }}
{{- else }}
{{- $cluster = concat $cluster $rules }}
{{- end }}
{{- end }}
{{- dict "cluster" $cluster "namespaces" $namespaces | toJson }}
{{- end }}

{{- define "bellows.rules.scaling" }}
# What the scheduler's decisions depend on, and what recreates a pod.
- {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
- apiGroups: [""]
  resources: [namespaces, persistentvolumeclaims, persistentvolumes, replicationcontrollers, services]
  verbs: [list, watch]
- {apiGroups: [apps], resources: [daemonsets, replicasets, statefulsets], verbs: [list, watch]}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- apiGroups: [storage.k8s.io]
  resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
  verbs: [list, watch]
# The defaults and overhead that admission gives to pods that do not exist yet.
- {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
# Gangs, of whichever schedulers the cluster has.
- {apiGroups: [scheduling.volcano.sh], resources: [podgroups, queues], verbs: [list, watch]}
- {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
- {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
- {apiGroups: [scheduling.k8s.io], resources: [podgroups, workloads], verbs: [list, watch]}
{{- if toJson .root.Values.schedulerConfigs | lower | contains "placementpolicy" }}
- {apiGroups: [placement-policy.scheduling.x-k8s.io], resources: [placementpolicies], verbs: [list, watch]}
{{- end }}
{{- if or .writes (get .flags "scheduler-config-file") }}
# Drains read these live, and a scheduler extender is sent whole objects.
- {apiGroups: [""], resources: [nodes, pods], verbs: [get]}
{{- end }}
{{- $surges := and (kindIs "map" .config.surge) (has (toString .config.surge.enabled | lower) (list "true" "yes" "on")) }}
{{- if $surges }}
# A Deployment's strategy may forbid a second pod.
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
{{- end }}
{{- if .writes }}
# Taints, which are lifted even while scale-down is off.
- {apiGroups: [""], resources: [nodes], verbs: [update]}
- {apiGroups: [""], resources: [events], verbs: [create]}
# Proves the watch of pods current without listing them all, where etcd is old.
- {apiGroups: [""], resources: [pods/status], verbs: [update]}
{{- if or (get .on "scale-down-enabled") (get .flags "policy-config-file") }}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
{{- end }}
{{- if $surges }}
# A surge takes a pod out of its ReplicaSet.
- {apiGroups: [""], resources: [pods], verbs: [update]}
{{- end }}
{{- if eq .root.Values.cloudProvider "kwok" }}
- {apiGroups: [""], resources: [nodes], verbs: [create, delete]}
{{- end }}
{{- end }}
{{- end }}

{{/* ProvisioningRequests, CapacityBuffers and CapacityQuotas. */}}
{{- define "bellows.rules.demand" }}
{{- $requests := get .on "enable-provisioning-requests" }}
{{- $bufferController := get .on "capacity-buffer-controller-enabled" }}
{{- $buffers := or $bufferController (get .on "capacity-buffer-pod-injection-enabled") }}
{{- range $resource, $isOn := dict "provisioningrequests" $requests "capacitybuffers" $buffers "capacityquotas" (get .on "capacity-quotas-enabled") }}
{{- if $isOn }}
- {apiGroups: [autoscaling.x-k8s.io], resources: [{{ $resource }}], verbs: [list, watch]}
{{- if $.writes }}
- {apiGroups: [autoscaling.x-k8s.io], resources: [{{ $resource }}/status], verbs: [patch]}
{{- end }}
{{- end }}
{{- end }}
{{- if or $requests $buffers }}
- {apiGroups: [""], resources: [podtemplates], verbs: [list, watch]}
{{- end }}
{{- if and $requests .writes }}
- {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [delete]}
{{- end }}
{{- if $bufferController }}
- {apiGroups: [""], resources: [resourcequotas], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
{{- if .writes }}
# A buffer's own PodTemplate is a copy of a pod, or of the template of a workload that has none.
- {apiGroups: [""], resources: [podtemplates], verbs: [get, create, update]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get]}
- {apiGroups: [""], resources: [replicationcontrollers], verbs: [get]}
{{- end }}
{{- end }}
{{- end }}

{{- define "bellows.rules.descheduling" }}
{{- range .policy.profiles }}
{{- $enabled := ((.plugins).balance).enabled | default list }}
{{- range .pluginConfig }}
{{- if ((.args).priorityThreshold).name }}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
{{- end }}
{{- $usage := (.args).metricsUtilization | default dict }}
{{- if and (has .name $enabled) (or $usage.metricsServer (eq (toString $usage.source) "KubernetesMetrics")) }}
- {apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [list]}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* In the release's namespace. The right to create cannot be limited to a name. */}}
{{- define "bellows.rules.own" }}
{{- if and .writes (get .on "leader-elect") }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ get .flags "leader-elect-resource-name" | default "cluster-autoscaler" | toJson }}]
  verbs: [get, update]
{{- end }}
{{- if get .on "write-status-configmap" }}
{{- if .writes }}
- {apiGroups: [""], resources: [configmaps], verbs: [create]}
{{- end }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ get .flags "status-config-map-name" | default "cluster-autoscaler-status" | toJson }}]
  verbs: [get{{ if .writes }}, update{{ end }}]
{{- end }}
{{- if include "bellows.usesPriorities" .root }}
# An event about it names its UID.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-autoscaler-priority-expander]
  verbs: [list, watch{{ if .writes }}, get{{ end }}]
{{- end }}
{{- if eq .root.Values.cloudProvider "kwok" }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ toJson .root.Values.kwokConfigMapName }}, kwok-provider-templates]
  verbs: [get]
{{- end }}
{{- end }}

{{- define "bellows.rules.clusterapi" }}
{{- $group := (.root.Values.extraEnv).CAPI_GROUP | default "cluster.x-k8s.io" | toJson }}
- {apiGroups: [{{ $group }}], resources: [machinedeployments, machinepools, machines, machinesets], verbs: [get, list]}
# Each infrastructure provider has kinds of template of its own.
- {apiGroups: [infrastructure.cluster.x-k8s.io], resources: ["*"], verbs: [get]}
{{- if .writes }}
- {apiGroups: [{{ $group }}], resources: [machinedeployments/scale, machinepools/scale, machinesets/scale], verbs: [patch]}
- {apiGroups: [{{ $group }}], resources: [machines], verbs: [update]}
{{- end }}
{{- end }}
