//! The Cluster API provider on a real API server, with a stand-in for Cluster API's controllers.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod config;
mod controllers;
mod drift;
mod end_to_end;
mod listing;
mod management;
mod proxy;
mod resizing;
mod rights;
mod suite;
mod templates;

use management::Management;

/// One test, since a control plane is slow to start. Each step has a namespace of its own.
#[tokio::test]
async fn on_a_real_api_server() {
    let management = Management::start().await;
    macro_rules! steps {
        ($($step:path),* $(,)?) => {$(
            println!(stringify!($step));
            Box::pin($step(&management.namespace().await)).await;
        )*};
    }
    steps![
        listing::discovery_selects_by_namespace_cluster_and_label,
        listing::only_annotated_unpaused_objects_are_groups,
        listing::machines_become_instances,
        listing::owners_decide_between_overlapping_selectors,
        listing::every_page_is_read,
        listing::options_come_from_annotations,
        listing::another_api_group_or_version_is_used,
        listing::failed_reads_are_errors,
        listing::an_expired_credential_is_renewed,
        listing::provider_ids_match_on_their_last_segment,
        listing::a_terminating_node_is_replaced_by_its_set,
        templates::annotations_alone,
        templates::annotations_override_the_infrastructure,
        templates::a_dra_driver_publishes_the_gpus,
        templates::csi_drivers_give_volume_limits,
        templates::what_is_missing_or_wrong,
        templates::annotations_stand_in_for_an_infrastructure_that_is_down,
        resizing::a_concurrent_resize_is_not_overwritten,
        resizing::a_refused_resize_unmarks,
        resizing::a_mark_left_by_a_crash_costs_no_node,
        resizing::someone_elses_mark_is_respected,
        resizing::a_rollout_holds_the_size,
        resizing::a_pool_without_machines_only_grows,
        resizing::a_stand_in_that_gained_a_node_is_kept,
        resizing::a_deletion_respects_the_minimum_and_unmade_machines,
        resizing::an_increase_waits_for_a_deletion,
        resizing::sets_and_pools_grow_and_lose_the_named_machine,
        resizing::a_pool_that_chooses_for_itself_only_grows,
        resizing::a_pool_that_deletes_on_the_mark_makes_no_replacement,
        resizing::a_lingering_machine_is_not_waited_for,
        resizing::a_deletion_that_is_stuck_is_not_waited_for,
        resizing::a_paused_cluster_is_not_drained,
        rights::what_cluster_autoscaler_needed_is_enough,
        rights::a_missing_right_is_named_before_any_drain,
        rights::a_passing_error_abandons_no_drained_node,
        drift::on_delete_loses_its_oldest_machines_first,
        drift::on_delete_takes_no_running_machine_for_an_unmade_one,
        drift::what_cluster_api_replaces_itself_is_left_alone,
        drift::a_lone_set_drifts_by_version,
        suite::deployments_conform,
        end_to_end::from_pending_pods_to_new_nodes_and_back,
    ];
}
