{{- $selector := include "bellows.selector" . | fromJson }}
{{- $checksum := dict "checksum/files" (include "bellows.files" . | sha256sum) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "bellows.metadata" . | nindent 2 }}
spec:
  replicas: {{ toJson .Values.replicas }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge (dict) $selector (.Values.podLabels | default dict) | toJson }}
      annotations: {{ merge $checksum (.Values.podAnnotations | default dict) | toJson }}
    spec:
      serviceAccountName: {{ toJson .Release.Name }}
      {{- range list "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{ . }}: {{ index $.Values . | toJson }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: bellows
          image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion | include "bellows.text") | toJson }}
          imagePullPolicy: {{ toJson .Values.image.pullPolicy }}
          args: {{ include "bellows.args" . }}
          {{- range list "env" "envFrom" "resources" }}
          {{ . }}: {{ index $.Values . | toJson }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8085}
          livenessProbe:
            httpGet: {path: /health-check, port: http}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: files, mountPath: /etc/bellows, readOnly: true}
            {{- if .Values.cloudConfigSecret }}
            - {name: cloud-config, mountPath: /etc/bellows-cloud, readOnly: true}
            {{- end }}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: files
          configMap:
            name: {{ toJson .Release.Name }}
        {{- with .Values.cloudConfigSecret }}
        - name: cloud-config
          secret:
            secretName: {{ toJson . }}
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
