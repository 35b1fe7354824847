{{- $name := include "bellows.name" . }}
{{- $selector := include "bellows.selector" . | fromJson }}
{{- $flags := include "bellows.flags" . | fromJson }}
{{- $fixes := dict "aws" "autoDiscovery.clusterName" "azure" "autoDiscovery.clusterName" "gce" "autoscalingGroupsnamePrefix" }}
{{- if and (hasKey $fixes .Values.cloudProvider) (not (pick $flags "nodes" "node-group-auto-discovery")) }}
{{- fail (printf "no node groups are named for the cloudProvider %s: set %s or autoscalingGroups" .Values.cloudProvider (get $fixes .Values.cloudProvider)) }}
{{- end }}
{{- $checksum := print (include "bellows.files" .) (include "bellows.secretData" .) | sha256sum }}
{{- $secrets := deepCopy (.Values.extraVolumeSecrets | default dict) }}
{{- with .Values.cloudConfigSecret }}
{{- $_ := set $secrets "cloud-config" (dict "name" . "mountPath" "/etc/bellows-cloud") }}
{{- end }}
{{- with .Values.clusterAPIKubeconfigSecret }}
{{- $_ := set $secrets "cluster-api-kubeconfig" (dict "name" . "mountPath" (dir $.Values.clusterAPIWorkloadKubeconfigPath)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "bellows.metadata" (dict "root" . "annotations" .Values.deployment.annotations) }}
spec:
  replicas: {{ toJson .Values.replicaCount }}
  revisionHistoryLimit: {{ toJson .Values.revisionHistoryLimit }}
  {{- with .Values.updateStrategy }}
  strategy: {{ toJson . }}
  {{- end }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ list . .Values.podLabels | include "bellows.labels" }}
      annotations: {{ merge (dict "checksum/files" $checksum) (.Values.podAnnotations | default dict) | include "bellows.texts" }}
    spec:
      serviceAccountName: {{ include "bellows.serviceAccount" . | toJson }}
      {{- range $field := list "affinity" "dnsConfig" "dnsPolicy" "hostNetwork" "initContainers" "priorityClassName" "securityContext" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ include "bellows.texts" . }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        {{- /* Without a selector, a constraint counts no pods and so spreads none. */}}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default (dict "matchLabels" $selector)) | toJson }}
        {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ toJson . }}
        {{- end }}
      {{- end }}
      containers:
        - name: bellows
          image: {{ print .Values.image.repository ":" (.Values.image.tag | default (print .Chart.AppVersion "-" .Values.cloudProvider) | include "bellows.text") | toJson }}
          imagePullPolicy: {{ toJson .Values.image.pullPolicy }}
          args: {{ list . (include "bellows.args" .) | include "bellows.forKubelet" }}
          env: {{ list . (include "bellows.env" .) | include "bellows.forKubelet" }}
          envFrom: {{ include "bellows.envFrom" . }}
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson .Values.containerSecurityContext }}
          ports:
            - {name: http, containerPort: 8085}
          livenessProbe:
            httpGet: {path: /health-check, port: http}
          volumeMounts:
            - {name: files, mountPath: /etc/bellows, readOnly: true}
            {{- range $volume, $secret := $secrets }}
            - {{ dict "name" $volume "mountPath" $secret.mountPath "readOnly" true | toJson }}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: files
          configMap:
            name: {{ toJson $name }}
        {{- range $volume, $secret := $secrets }}
        - name: {{ toJson $volume }}
          secret: {{ set (pick $secret "items") "secretName" ($secret.name | default $name) | toJson }}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
