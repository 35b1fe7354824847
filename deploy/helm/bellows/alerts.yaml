# Alerts for Bellows. The chart installs them as a PrometheusRule (prometheusRule.enabled).
# Without the chart, list this file under Prometheus' `rule_files`, and name the scrape job `bellows`.
groups:
  - name: bellows
    rules:
      - alert: BellowsDown
        expr: absent(up{job="bellows"} == 1)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No replica of Bellows is running, or Prometheus cannot reach one.
          description: >-
            No node is added while Bellows is down. Run `kubectl describe` and `kubectl logs --previous`
            on its pods. If they are running, look at Prometheus' page of targets.

      - alert: BellowsNotScanning
        expr: >-
          max without (instance, pod) (up{job="bellows"} == 1)
          unless max without (instance, pod, activity)
          (time() - cluster_autoscaler_last_activity{job="bellows", activity="autoscaling"} < 300)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Bellows is running, but no replica completes a scan.
          description: >-
            No replica holds the lease, or the leader cannot read the cluster or the cloud. Its log says which.
            Run `bellows check --live` in its pod, with its flags, to find a missing right.

      - alert: BellowsRestarting
        expr: changes(process_start_time_seconds{job="bellows"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: A replica of Bellows has restarted three times in 30 minutes.
          description: >-
            Run `kubectl describe` on the pod. If it was OOMKilled, raise its memory limit.
            Otherwise `kubectl logs --previous` ends with the cause.

      - alert: BellowsTooManyUnreadyNodes
        expr: max without (instance, pod) (cluster_autoscaler_cluster_safe_to_autoscale{job="bellows"}) == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: So many nodes are unready that Bellows holds back scaling.
          description: >-
            More nodes are unready than --max-total-unready-percentage and --ok-total-unready-count allow.
            Run `kubectl get nodes` and mend what the unready ones have in common.

      - alert: BellowsPodsPending
        expr: max without (instance, pod) (cluster_autoscaler_unschedulable_pods_count{job="bellows", type="unschedulable"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: There have been unschedulable pods for 30 minutes.
          description: >-
            Run `bellows plan` for the list, and `bellows explain pod/NAME` for why no node group helps a pod.

      # This needs --emit-per-nodegroup-metrics.
      - alert: BellowsNodeGroupAtMaximum
        expr: >-
          max without (instance, pod) (
          cluster_autoscaler_node_group_target_count{job="bellows"}
          >= cluster_autoscaler_node_group_max_count{job="bellows"}
          > cluster_autoscaler_node_group_min_count{job="bellows"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The node group {{ $labels.node_group }} is at its maximum size.
          description: Raise the group's maximum, unless another group can take its pods.

      - alert: BellowsResourceLimitReached
        expr: sum without (instance, pod) (increase(cluster_autoscaler_skipped_scale_events_count{job="bellows", direction="up"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A limit on the cluster's size holds back scale-ups ({{ $labels.reason }}).
          description: Raise the maximum in --cores-total or --memory-total, or run fewer pods.

      - alert: BellowsScaleUpsFailing
        expr: >-
          sum without (instance, pod, gpu_resource_name, gpu_name, dra_drivers)
          (increase(cluster_autoscaler_failed_scale_ups_total{job="bellows"}[1h])) >= 2
        labels: {severity: warning}
        annotations:
          summary: Scale-ups have failed more than once in an hour ({{ $labels.reason }}).
          description: >-
            Read the ConfigMap cluster-autoscaler-status for the group and the cloud's error. Raise the quota,
            grant the missing right, or add a group of another machine type or zone.

      - alert: BellowsNodesNotRegistering
        expr: max without (instance, pod) (cluster_autoscaler_nodes_count{job="bellows", state="longUnregistered"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Machines have not joined the cluster within --max-node-provision-time.
          description: >-
            Read the boot log of such a machine in the cloud's console, and check its image, its credentials
            and its route to the API server.

      - alert: BellowsEvictionsFailing
        expr: sum without (instance, pod) (increase(cluster_autoscaler_evicted_pods_total{job="bellows", eviction_result="failed"}[1h])) >= 3
        labels: {severity: warning}
        annotations:
          summary: Drains have given up on three or more pods in an hour.
          description: >-
            Run `kubectl get events --all-namespaces --field-selector reason=ScaleDownFailed` for the nodes
            and the cause, which is often a disruption budget or an admission webhook.

      - alert: BellowsRemovalStuck
        expr: >-
          max without (instance, pod) (cluster_autoscaler_pending_node_deletions{job="bellows"}) > 0
          unless sum without (instance, pod, reason, gpu_resource_name, gpu_name, dra_drivers)
          (increase(cluster_autoscaler_scaled_down_nodes_total{job="bellows"}[1h])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Nodes are being removed, but none has gone for over an hour.
          description: >-
            Look for nodes with the taint ToBeDeletedByClusterAutoscaler, and run `bellows explain node/NAME`.
            If one has no pods left, look at its machine in the cloud's console.
