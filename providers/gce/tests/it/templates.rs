//! New nodes, options, the processor, and which groups are alike.

use std::time::Duration;

use bellows_core::provider::{GroupOptions, ProviderError, ProviderFactory, Template};
use bellows_core::{Labels, Node, Resources, keys};
use bellows_provider_gce::Factory;
use bellows_testkit::capture_logs;
use bellows_testkit::fake_server::skip_time;
use bellows_testkit::objects::With;
use serde_json::{Value, json};

use crate::fake::{PROJECT, ZONE, error};
use crate::harness::{Harness, READ_ATTEMPTS, pool, read};

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;

/// 16 GiB less 256, 16 and 64 MiB, and 0.175%.
const MEMORY: i64 = 16 * GIB - 336 * MIB - 30_064_771;
/// 100 GiB less 1.5635%, 4.148 GiB and 100 MiB.
const DISK: i64 = 100 * GIB - 1_678_795_342 - 4_453_881_086 - 100 * MIB;

fn kube_env(text: &str) -> Value {
    json!({"metadata": {"items": [{"key": "other", "value": "x"}, {"key": "kube-env", "value": text}]}})
}

fn vars(text: &str) -> Value {
    kube_env(&format!("ENABLE_THING: true\nAUTOSCALER_ENV_VARS: {text}\n"))
}

async fn node(gce: &Harness, properties: Value) -> Result<Node, ProviderError> {
    gce.state().templates.insert("standard".to_owned(), properties);
    gce.cloud().await.template(&pool()).await.map(|template| template.unwrap().node)
}

#[tokio::test]
async fn kube_env_makes_a_node() {
    let env = vars(
        "kube_reserved=cpu=80m,memory=1Gi,ephemeral-storage=10Gi;node_labels=team=shop,empty=;\
         node_taints=spot=yes:NoSchedule,bare:NoExecute;extended_resources=example.com/dongle=2;\
         evictionHard=memory.available=200Mi,nodefs.available=25%",
    );
    let node = node(&Harness::start(0).await, env).await.unwrap();
    for (key, value) in [
        ("team", "shop"),
        ("empty", ""),
        ("topology.gke.io/zone", ZONE),
        (keys::ZONE, ZONE),
        (keys::REGION, "us-east1"),
        (keys::INSTANCE_TYPE, "e2-standard-4"),
        (keys::OS, "linux"),
        (keys::ARCH, "amd64"),
    ] {
        assert_eq!(node.labels.get(key), Some(value), "{key}");
    }
    let taints: Vec<_> = node.taints.iter().map(ToString::to_string).collect();
    assert_eq!(taints, ["spot=yes:NoSchedule", "bare:NoExecute"]);
    let room = |all: &Resources| {
        (all.cpu, all.memory, all.ephemeral_storage, all.get("example.com/dongle"))
    };
    assert_eq!(room(&node.capacity), (4000, MEMORY, DISK, 2));
    assert_eq!(
        room(&node.allocatable),
        (3920, MEMORY - GIB - 200 * MIB, DISK - 10 * GIB - DISK / 4, 2)
    );
}

#[tokio::test]
async fn older_variables_serve_and_without_any_all_is_allocatable() {
    let gce = Harness::start(0).await;
    let old = "NODE_LABELS: a=b\nNODE_TAINTS: c=d:NoSchedule\nKUBELET_TEST_ARGS: --v=2 --kube-reserved=cpu=1";
    let Node { labels, taints, allocatable, .. } = node(&gce, kube_env(old)).await.unwrap();
    assert_eq!((labels.get("a"), taints.len(), allocatable.cpu), (Some("b"), 1, 3000));
    assert_eq!(
        (allocatable.memory, allocatable.ephemeral_storage),
        (MEMORY - 100 * MIB, DISK - DISK / 10)
    );

    let bare = node(&gce, json!({})).await.unwrap();
    assert_eq!((&bare.allocatable, bare.capacity.memory), (&bare.capacity, MEMORY));
}

#[tokio::test]
async fn the_image_and_machine_decide_memory_and_disk() {
    let gce = Harness::start(0).await;
    let machine = |name: &str| json!({"machineType": name});
    let features = |features: Value| json!({"advancedMachineFeatures": features});
    for (properties, cpus, memory, disk) in [
        (
            vars("os_distribution=ubuntu"),
            4,
            MEMORY - 4 * MIB,
            100 * GIB - 3_493_955_896 - 100 * MIB,
        ),
        (vars("os=windows"), 4, 16 * GIB, 100 * GIB - 132_392_368),
        (machine("t2a-standard-4"), 4, 16 * GIB - 381_277_387, DISK - 64 * MIB),
        (vars("ephemeral_storage_local_ssd_count=2"), 4, MEMORY, 750 * GIB - 13_725_224 * 1024),
        (
            vars("ephemeral_storage_local_ssd_count=2").with(machine("z3-highmem-4")),
            4,
            MEMORY,
            6000 * GIB - 13_725_224 * 1024,
        ),
        (features(json!({"threadsPerCore": 1})), 2, MEMORY, DISK),
        (features(json!({"threadsPerCore": 1})).with(machine("t2d-standard-4")), 4, MEMORY, DISK),
        (features(json!({"visibleCoreCount": 1})), 2, MEMORY, DISK),
        (features(json!({"enableNestedVirtualization": true})), 4, MEMORY, DISK),
        (vars("BLOCK_EPH_STORAGE_BOOT_DISK=true"), 4, MEMORY, 0),
        (machine("n2-custom-8-16384-ext"), 8, MEMORY, DISK),
        (machine("e2-custom-small-2048"), 2, 2 * GIB - 56 * MIB - 3_758_096, DISK),
    ] {
        let room = node(&gce, properties.clone()).await.unwrap().capacity;
        assert_eq!(
            (room.cpu / 1000, room.memory, room.ephemeral_storage),
            (cpus, memory, disk),
            "{properties}"
        );
    }
}

#[tokio::test]
async fn with_the_dra_label_gpus_are_devices_to_claim() {
    let mut properties = vars("node_labels=cloud.google.com/gke-gpu-dra-driver=true");
    properties["machineType"] = "g2-standard-4".into();
    let node = node(&Harness::start(0).await, properties).await.unwrap();
    assert_eq!(node.allocatable.get(keys::NVIDIA_GPU), 0);
    assert_eq!((node.devices[0].driver.as_str(), node.devices[0].units()), ("gpu.nvidia.com", 1));
}

#[tokio::test]
async fn only_nvidias_accelerators_are_gpus() {
    let gce = Harness::start(0).await;
    let attached = |kind: &str| json!([{"acceleratorType": kind, "acceleratorCount": 1}]);
    for (properties, gpus) in [
        (json!({"guestAccelerators": attached("nvidia-tesla-t4")}), 1),
        (json!({"guestAccelerators": attached("ct5lp")}), 0),
        (json!({"machineType": "g2-standard-4"}), 1),
        (json!({"machineType": "g2-standard-4", "guestAccelerators": attached("nvidia-l4")}), 1),
    ] {
        assert_eq!(node(&gce, properties).await.unwrap().allocatable.get(keys::NVIDIA_GPU), gpus);
    }
}

#[tokio::test]
async fn what_cannot_be_read_is_named() {
    let gce = Harness::start(0).await;
    for (properties, fault) in [
        (vars("os=plan9"), "linux or windows"),
        (json!({"machineType": "e9-huge"}), "machine type e9-huge"),
    ] {
        let error = node(&gce, properties).await.unwrap_err();
        assert!(error.message.contains(fault), "{error}");
    }
}

#[tokio::test]
async fn versions_override_the_template_which_may_be_regional() {
    let gce = Harness::start(1).await;
    let options = "autoscaling_options=maxnodeprovisiontime=5m,scaledownunneededtime=soon";
    gce.state().templates.insert("main".into(), vars(&format!("node_labels=a=main;{options}")));
    let url = |name| format!("{PROJECT}/regions/us-east1/instanceTemplates/{name}");
    gce.state().group("pool").changes = json!({"versions": [
        {"instanceTemplate": url("canary"), "targetSize": {"fixed": 1}},
        {"instanceTemplate": url("main"), "targetSize": {"calculated": 0}},
    ]});
    assert_eq!(node(&gce, json!({})).await.unwrap().labels.get("a"), Some("main"));
    assert_eq!(gce.requests("GET", "/regions/us-east1/instanceTemplates/main").len(), 1);
    let expected =
        GroupOptions { max_provision_time: Some(Duration::from_secs(300)), ..Default::default() };
    assert_eq!(read(&gce.cloud().await).await.unwrap().options, expected);

    let own = json!({"properties": {"metadata": {"kube-env": "NODE_LABELS: a=own"}}});
    gce.state().group("pool").changes["allInstancesConfig"] = own;
    assert_eq!(node(&gce, json!({})).await.unwrap().labels.get("a"), Some("own"));
}

#[tokio::test]
async fn a_real_node_gains_the_devices_it_does_not_show_yet_and_zones_are_alike() {
    let gce = Harness::start(0).await;
    let provider = Factory.build(&gce.settings()).await.unwrap();
    let template = |label: (&str, &str), devices: &[(&str, i64)]| {
        let mut capacity = Resources::default();
        devices.iter().for_each(|(name, amount)| capacity.set(name, *amount));
        Template::new(Labels::from_iter([label]), Vec::new(), capacity)
    };
    let declared = template(("a", "b"), &[(keys::NVIDIA_GPU, 1), ("example.com/x", 1)]);
    let mut real = template(("a", "b"), &[("example.com/x", 8)]);
    provider.template_processors[0].process(&mut real, Some(&declared));
    assert_eq!(real, template(("a", "b"), &[(keys::NVIDIA_GPU, 1), ("example.com/x", 8)]));

    // These never show whole GPUs.
    let mut listed_as_zero = template(("a", "b"), &[]);
    listed_as_zero.node.zero_resources.push(keys::NVIDIA_GPU.into());
    let claimed = template(("cloud.google.com/gke-gpu-dra-driver", "true"), &[]);
    for mut real in [listed_as_zero, claimed, template(("a", "b"), &[("nvidia.com/mig-1g.5gb", 7)])]
    {
        provider.template_processors[0].process(&mut real, Some(&declared));
        let room = real.node.allocatable;
        assert_eq!((room.get(keys::NVIDIA_GPU), room.get("example.com/x")), (0, 1));
    }

    for (key, alike) in [("topology.gke.io/zone", true), ("team", false)] {
        let (a, b) = (template((key, "a"), &[]), template((key, "b"), &[]));
        assert_eq!(provider.comparator.similar(&a, &b), alike);
    }
}

#[tokio::test]
async fn labels_declare_extended_resources_too() {
    let env = vars(
        "extended_resources=example.com/a=1,example.com/b=1;\
         node_labels=clusterautoscaler-nodetemplate-resources.example.com/b=3",
    );
    let room = node(&Harness::start(0).await, env).await.unwrap().allocatable;
    assert_eq!((room.get("example.com/a"), room.get("example.com/b")), (1, 3));
}

#[tokio::test]
async fn a_bad_value_is_skipped_and_named_once() {
    let gce = Harness::start(0).await;
    let env = kube_env(
        "TWICE: a\nTWICE: b\nAUTOSCALER_ENV_VARS: kube_reserved=cpu=lots,memory=1Gi;arch=z80;\
         extended_resources=a.io/x=some,a.io/y=-1,a.io/z=2;ephemeral_storage_local_ssd_count=many;\
         node_labels=lonely,team=shop;node_taints=a=b:Never,bare,c=d:NoExecute",
    );
    let Node { allocatable: room, capacity, labels, taints, .. } = node(&gce, env).await.unwrap();
    assert_eq!((labels.get("lonely"), labels.get("team")), (None, Some("shop")));
    assert_eq!(Vec::from_iter(taints.iter().map(ToString::to_string)), ["c=d:NoExecute"]);
    assert_eq!((room.cpu, room.memory), (4000, MEMORY - GIB - 100 * MIB));
    assert_eq!(room.extended(), [("a.io/z".into(), 2)]);
    assert_eq!((capacity.ephemeral_storage, labels.get(keys::ARCH)), (DISK, Some("amd64")));

    let cloud = gce.cloud().await;
    let logs = capture_logs(async {
        read(&cloud).await.unwrap();
        read(&cloud).await.unwrap();
    })
    .await;
    for fault in ["cpu=lots", "a.io/x=some", "a.io/y=-1", "ssd_count", "lonely", "b:Never", "bare"]
    {
        let warnings = logs.lines().filter(|line| line.contains("WARN") && line.contains(fault));
        assert_eq!(warnings.count(), 1, "{fault}");
    }
}

#[tokio::test]
async fn a_group_whose_template_cannot_be_read_scales_all_the_same() {
    let gce = Harness::start(1).await;
    gce.state().denied = vec!["instanceTemplates.get"];
    let cloud = gce.cloud().await;
    cloud.increase_size_atomically(&pool(), 1).await.unwrap();
    let group = read(&cloud).await.unwrap();
    assert_eq!(
        (group.target_size, group.options, group.holds),
        (2, GroupOptions::default(), Vec::new())
    );
}

#[tokio::test]
async fn options_outlast_a_failed_read_and_nothing_is_removed_before_the_first() {
    let gce = Harness::start(1).await;
    gce.state()
        .templates
        .insert("standard".into(), vars("autoscaling_options=scaledownunneededtime=9h"));
    let cloud = gce.cloud().await;
    let fail =
        || gce.reply_times(READ_ATTEMPTS, "GET", "/standard", &error(503, "backendError", ""));
    fail();
    assert_eq!(read(&cloud).await.unwrap().holds.len(), 1);
    let group = read(&cloud).await.unwrap();
    assert_eq!(
        (group.options.unneeded_time, group.holds.len()),
        (Some(Duration::from_secs(9 * 3600)), 0)
    );

    skip_time(Duration::from_secs(31 * 60)).await;
    fail();
    assert_eq!(read(&cloud).await.unwrap(), group);
    cloud.template(&pool()).await.unwrap();
    assert_eq!(gce.requests("GET", "/standard").len(), 2 * READ_ATTEMPTS + 1);
}
