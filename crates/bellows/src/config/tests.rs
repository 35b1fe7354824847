use std::collections::BTreeSet;
use std::time::Duration;

use super::*;

fn parse(line: &str) -> Result<(Config, Given)> {
    Config::parse(&line.split_whitespace().map(str::to_owned).collect::<Vec<_>>())
}

#[test]
fn the_page_of_flags_matches_the_table() {
    crate::generated_page::assert_current("flags.md", &Table::new(common_topics()).markdown());
}

#[test]
fn each_flag_is_declared_once_and_accepts_its_own_default() {
    let mut names = BTreeSet::new();
    for Flag { name, default, .. } in table().flags() {
        assert!(names.insert(*name), "--{name} is declared twice");
        if !default.is_empty() {
            parse(&format!("--{name}={default}")).unwrap();
        }
    }
}

#[test]
fn the_tables_defaults_are_those_of_the_libraries() {
    let (config, given) = parse("").unwrap();
    assert_eq!(config.controller, Settings::default());
    assert_eq!(config.provider.balancing, Default::default());
    assert_eq!(format!("{:?}", config.connection), format!("{:?}", Connection::default()));
    assert_eq!(format!("{:?}", config.reporting), format!("{:?}", Reporting::default()));
    assert!(config.provider.flags.is_empty());
    assert_eq!(given.warnings, [""; 0]);
}

#[test]
fn no_two_flags_do_the_same_and_none_does_nothing() {
    let outcome = |line: &str| {
        let (mut config, given) = parse(line).ok()?;
        config.election.lease.identity.clear();
        Some((format!("{config:?}"), given.warnings))
    };
    let mut seen = BTreeSet::from([outcome("").unwrap()]);
    let samples = "true false 7 11s 3s 1:2 a:1:2 1:2:a json error random application/json";
    for Flag { name, default, .. } in table().flags().filter(|flag| flag.name != "ignore-taint") {
        let others = samples.split(' ').filter(|sample| sample != default);
        // A flag that takes none of them is refused, which is not nothing.
        if let Some(changed) = others.into_iter().find_map(|it| outcome(&format!("--{name}={it}")))
        {
            assert!(seen.insert(changed), "--{name} changes nothing of its own");
        }
    }
}

#[test]
fn the_syntax_is_that_of_pflag() {
    let (config, given) = parse(
        "--scan_interval 1m30s --max-nodes-total=5 --max-nodes-total=0x10 --leader-elect=F \
         --balance-similar-node-groups --expendable-pods-priority-cutoff -3 -v4 -v 4 -v=4 \
         --nodes=0:3:a,b:c --nodes 1:2:d --bypassed-scheduler-names=a,b --bypassed-scheduler-names=c \
         --startup-taint=x --ignore-taint=y --drain-priority-config=0:60,1000:5 --cloud-config= \
         --enable-provisioning-requests --enable-provisioning-requests=0 --namespace=scaling",
    )
    .unwrap();
    let planner = &config.controller.planner;
    assert_eq!(config.controller.scan_interval, Duration::from_secs(90));
    assert_eq!(planner.limits.max_nodes, 16);
    assert!(!config.election.enabled && planner.scale_up.balance_similar_groups);
    assert_eq!(planner.pods.expendable_below, -3);
    assert_eq!(
        config.provider.groups.iter().map(|it| &it.name).collect::<Vec<_>>(),
        ["a,b:c", "d"]
    );
    assert_eq!(planner.pods.bypassed_schedulers, ["a", "b", "c"]);
    assert_eq!(planner.health.startup_taints, ["x", "y"]);
    assert_eq!(config.controller.drain.priority_steps, [(0, 60), (1000, 5)]);
    assert_eq!(config.provider.cloud_config, None);
    assert_eq!([config.election.lease.namespace, config.reporting.namespace], ["scaling"; 2]);
    assert_eq!((given.warnings, given.operands), (vec![], vec![]));
}

#[test]
fn a_boolean_takes_a_value_only_after_an_equals_sign() {
    let (config, given) = parse("--enforce-node-group-min-size false").unwrap();
    assert!(config.controller.planner.scale_up.enforce_min_size);
    assert!(given.warnings[0].ends_with("write --enforce-node-group-min-size=false"));
}

#[test]
fn dynamic_resource_allocation_cannot_be_turned_off() {
    let warnings =
        |value| parse(&format!("--enable-dynamic-resource-allocation={value}")).unwrap().1.warnings;
    assert_eq!(warnings("true"), [""; 0]);
    assert!(warnings("false")[0].contains("allocation=false has no effect"));
}

#[test]
fn a_share_and_a_percentage_are_told_apart() {
    for (flag, wrong, meant) in [
        ("scale-down-utilization-threshold", "50", "0.5"),
        ("scale-down-gpu-utilization-threshold", "70", "0.7"),
        ("memory-difference-ratio", "1.5", "0.015"),
        ("max-allocatable-difference-ratio", "5", "0.05"),
        ("max-free-difference-ratio", "100", "1"),
        ("max-total-unready-percentage", "0.29", "29"),
    ] {
        let warnings = |value| parse(&format!("--{flag}={value}")).unwrap().1.warnings;
        assert!(warnings(wrong)[0].ends_with(&format!("did you mean {meant}?")), "{flag}");
        assert_eq!(warnings(meant), [""; 0]);
    }
}

#[test]
fn a_plugin_that_keeps_nodes_draws_a_warning() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let warnings = |plugins: &str| {
        let head = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration";
        std::fs::write(&file, format!("{head}\nprofiles: [{{plugins: {{{plugins}}}}}]")).unwrap();
        parse(&format!("--scheduler-config-file={}", file.path().display())).unwrap().1.warnings
    };
    let enabled = "multiPoint: {enabled: [{name: Coscheduling}, {name: NetworkOverhead}]}";
    let [only] = &warnings(enabled)[..] else { panic!("not one warning") };
    assert!(only.contains("default-scheduler enables NetworkOverhead"), "{only}");
    let disabled = "filter: {disabled: [{name: NetworkOverhead}]}";
    assert_eq!(warnings(&format!("{enabled}, {disabled}")), [""; 0]);
}
