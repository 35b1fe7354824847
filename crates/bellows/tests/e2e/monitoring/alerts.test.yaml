# For `promtool test rules`. Each case gives all the alerts that fire at a time, so no other may.
rule_files: [../../../../../deploy/helm/bellows/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a leader at work, a standby, and another program in trouble
    interval: 1m
    input_series:
      - &up {series: 'up{job="bellows", instance="a"}', values: 1x180}
      - &scans {series: 'cluster_autoscaler_last_activity{job="bellows", instance="a", activity="autoscaling"}', values: 0+60x180}
      - {series: 'up{job="bellows", instance="standby"}', values: 1x180}
      - {series: 'up{job="other", instance="c"}', values: 1x180}
      - {series: 'cluster_autoscaler_cluster_safe_to_autoscale{job="other", instance="c"}', values: 0x180}
      - {series: 'cluster_autoscaler_cluster_safe_to_autoscale{job="bellows", instance="a"}', values: 1x180}
      # One restart, one failed scale-up, a burst of pods, a group of fixed size, and removals without a pause.
      - {series: 'process_start_time_seconds{job="bellows", instance="a"}', values: 0x100 6000x80}
      - {series: 'cluster_autoscaler_failed_scale_ups_total{job="bellows", instance="a", reason="timeout"}', values: 0x100 1x80}
      - {series: 'cluster_autoscaler_unschedulable_pods_count{job="bellows", instance="a", type="unschedulable"}', values: 0x100 40x80}
      - {series: 'cluster_autoscaler_node_group_min_count{job="bellows", instance="a", node_group="fixed"}', values: 2x180}
      - {series: 'cluster_autoscaler_node_group_max_count{job="bellows", instance="a", node_group="fixed"}', values: 2x180}
      - {series: 'cluster_autoscaler_node_group_target_count{job="bellows", instance="a", node_group="fixed"}', values: 2x180}
      - {series: 'cluster_autoscaler_pending_node_deletions{job="bellows", instance="a"}', values: 1x180}
      - {series: 'cluster_autoscaler_scaled_down_nodes_total{job="bellows", instance="a", reason="empty"}', values: 0+1x180}
      - {series: 'cluster_autoscaler_scaled_down_nodes_total{job="bellows", instance="a", reason="drifted"}', values: 0x180}
    promql_expr_test:
      - {expr: &firing 'ALERTS{alertstate="firing"}', eval_time: 2h, exp_samples: []}

  - name: the leader dies and the standby takes over, and then it dies too
    interval: 1m
    input_series:
      - {series: 'up{job="bellows", instance="a"}', values: 1x10 0x60}
      - {series: 'up{job="bellows", instance="b"}', values: 1x40 0x30}
      - {series: 'cluster_autoscaler_last_activity{job="bellows", instance="a", activity="autoscaling"}', values: 0+60x10 stale}
      - {series: 'cluster_autoscaler_last_activity{job="bellows", instance="b", activity="autoscaling"}', values: _x11 660+60x29 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 45m, exp_samples: []}
      - expr: *firing
        eval_time: 55m
        exp_samples: [{labels: 'ALERTS{alertstate="firing", alertname="BellowsDown", severity="critical"}', value: 1}]

  - name: scans fail in one cluster, and nobody leads in another
    interval: 1m
    input_series:
      - {series: 'up{job="bellows", cluster="one", instance="a"}', values: 1x60}
      - {series: 'up{job="bellows", cluster="two", instance="a"}', values: 1x60}
      - {series: 'cluster_autoscaler_last_activity{job="bellows", cluster="one", instance="a", activity="autoscaling"}', values: 0x60}
      - {series: 'cluster_autoscaler_last_activity{job="bellows", cluster="one", instance="a", activity="main"}', values: 0+60x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing", alertname="BellowsNotScanning", severity="critical", job="bellows", cluster="one"}', value: 1}
          - {labels: 'ALERTS{alertstate="firing", alertname="BellowsNotScanning", severity="critical", job="bellows", cluster="two"}', value: 1}

  - name: the cluster cannot grow
    interval: 1m
    input_series:
      - *up
      - *scans
      - {series: 'cluster_autoscaler_unschedulable_pods_count{job="bellows", instance="a", type="unschedulable"}', values: 7x60}
      - {series: 'cluster_autoscaler_node_group_min_count{job="bellows", instance="a", node_group="web"}', values: 0x60}
      - {series: 'cluster_autoscaler_node_group_max_count{job="bellows", instance="a", node_group="web"}', values: 9x60}
      - {series: 'cluster_autoscaler_node_group_target_count{job="bellows", instance="a", node_group="web"}', values: 9x60}
      - {series: 'cluster_autoscaler_skipped_scale_events_count{job="bellows", instance="a", direction="up", reason="CpuResourceLimit"}', values: 0+6x60}
      - {series: 'cluster_autoscaler_failed_scale_ups_total{job="bellows", instance="a", reason="timeout", gpu_name="t4"}', values: 0x15 1x15 2x30}
      - {series: 'cluster_autoscaler_nodes_count{job="bellows", instance="a", state="longUnregistered"}', values: 2x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing", alertname="BellowsPodsPending", severity="warning", job="bellows", type="unschedulable"}', value: 1}
          - {labels: 'ALERTS{alertstate="firing", alertname="BellowsNodeGroupAtMaximum", severity="warning", job="bellows", node_group="web"}', value: 1}
          - {labels: 'ALERTS{alertstate="firing", alertname="BellowsResourceLimitReached", severity="warning", job="bellows", direction="up", reason="CpuResourceLimit"}', value: 1}
          - {labels: 'ALERTS{alertstate="firing", alertname="BellowsScaleUpsFailing", severity="warning", job="bellows", reason="timeout"}', value: 1}
          - {labels: 'ALERTS{alertstate="firing", alertname="BellowsNodesNotRegistering", severity="warning", job="bellows", state="longUnregistered"}', value: 1}

  - name: the cluster cannot shrink, and the process keeps restarting
    interval: 1m
    input_series:
      - *up
      - *scans
      - {series: 'process_start_time_seconds{job="bellows", instance="a"}', values: 0x50 3000x5 3300x5 3600x10}
      - {series: 'cluster_autoscaler_cluster_safe_to_autoscale{job="bellows", instance="a"}', values: 1x20 0x60}
      - {series: 'cluster_autoscaler_evicted_pods_total{job="bellows", instance="a", eviction_result="failed"}', values: 0x30 4x50}
      - {series: 'cluster_autoscaler_pending_node_deletions{job="bellows", instance="a"}', values: 1x80}
      - {series: 'cluster_autoscaler_scaled_down_nodes_total{job="bellows", instance="a", reason="empty"}', values: 5x80}
    promql_expr_test:
      - {expr: *firing, eval_time: 25m, exp_samples: []}
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing", alertname="BellowsRestarting", severity="warning", job="bellows", instance="a"}', value: 1}
          - {labels: 'ALERTS{alertstate="firing", alertname="BellowsTooManyUnreadyNodes", severity="critical", job="bellows"}', value: 1}
          - {labels: 'ALERTS{alertstate="firing", alertname="BellowsEvictionsFailing", severity="warning", job="bellows", eviction_result="failed"}', value: 1}
          - {labels: 'ALERTS{alertstate="firing", alertname="BellowsRemovalStuck", severity="warning", job="bellows"}', value: 1}
