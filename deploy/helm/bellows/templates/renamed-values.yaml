{{- /* The schema lets these keys through, so that the error can say what to write instead. */}}
{{- $steps := list }}
{{- range $old, $new := dict
      "provider" "cloudProvider"
      "flags" "extraArgs, with dashes and no underscores in the flags' names; remove a flag that is null, or it is turned on"
      "replicas" "replicaCount"
      "serviceAccountAnnotations" "rbac.serviceAccount.annotations"
      "extraRules" "rbac.additionalRules"
      "env" "extraEnv, a map from names to values"
      "envFrom" "envFromSecret and envFromConfigMap, which take names"
      "imagePullSecrets" "image.pullSecrets, a list of names"
      "volumes" "extraVolumes"
      "volumeMounts" "extraVolumeMounts" }}
{{- if hasKey $.Values $old }}{{ $steps = append $steps (printf "  %s is now %s" $old $new) }}{{ end }}
{{- end }}
{{- with $steps }}{{ fail (print "these values now have the names of Cluster Autoscaler's chart:\n" (join "\n" .)) }}{{ end }}
