//! New nodes, options, and which sets are alike.

use std::time::Duration;

use bellows_core::provider::{GroupOptions, ProviderError, ProviderFactory, Template};
use bellows_core::{Labels, Resources, keys};
use bellows_provider_azure::Factory;
use bellows_testkit::fake_server::{Reply, skip_time};
use bellows_testkit::{capture_logs, wait_until};
use serde_json::{Value, json};

use crate::fake::error;
use crate::harness::{Harness, pool, read};

const GIB: i64 = 1 << 30;

fn tags(pairs: &[(&str, &str)]) -> Value {
    let prefixed =
        pairs.iter().map(|(k, v)| (format!("k8s.io_cluster-autoscaler_node-template_{k}"), *v));
    prefixed.collect()
}

async fn template(azure: &Harness, changes: Value) -> Result<Template, ProviderError> {
    azure.state().add("pool", 0, changes);
    azure.cloud(&[]).await.template(&pool()).await.map(Option::unwrap)
}

#[tokio::test]
async fn the_model_and_tags_make_a_node() {
    let mut tags = tags(&[
        ("label_example.com_my~2team", "shop"),
        ("taint_example.com_spot", "yes:NoSchedule"),
        ("resources_example.com~2dongle", "2"),
        ("resources_memory", "15Gi"),
    ]);
    tags["aks-managed-poolName"] = json!("blue");
    tags["poolName"] = json!("old");
    let changes = json!({"tags": tags, "zones": ["3", "2"], "location": "WestEurope"});
    let Template { node, pods } = template(&Harness::empty().await, changes).await.unwrap();

    for (key, value) in [
        ("example.com/my_team", "shop"),
        ("poolName", "old"),
        ("agentpool", "blue"),
        ("kubernetes.azure.com/agentpool", "blue"),
        ("kubernetes.azure.com/storagetier", "Premium_LRS"),
        ("topology.disk.csi.azure.com/zone", "westeurope-2"),
        (keys::ZONE, "westeurope-2"),
        (keys::BETA_REGION, "westeurope"),
        (keys::INSTANCE_TYPE, "Standard_D4s_v3"),
        (keys::OS, "linux"),
    ] {
        assert_eq!(node.labels.get(key), Some(value), "{key}");
    }
    assert_eq!(node.taints[0].to_string(), "example.com/spot=yes:NoSchedule");
    let room = &node.allocatable;
    assert_eq!((room.cpu, room.memory, room.ephemeral_storage), (4000, 15 * GIB, 128 * GIB));
    assert_eq!((room.pods, room.get("example.com/dongle"), pods.len()), (110, 2, 1));
}

#[tokio::test]
async fn a_windows_set_without_zones() {
    let profile = json!({"osProfile": {"windowsConfiguration": {}}});
    let changes = json!({"properties": {"virtualMachineProfile": profile}});
    let labels = template(&Harness::empty().await, changes).await.unwrap().node.labels;
    assert_eq!((labels.get(keys::OS), labels.get(keys::ZONE)), (Some("windows"), Some("0")));
}

#[tokio::test]
async fn sizes_come_from_the_sku_list() {
    let azure = Harness::empty().await;
    for (sku, cpus, memory, gpus, arch) in [
        ("STANDARD_DS1_V2_Promo", 1, 7 * GIB / 2, 0, "amd64"),
        ("Standard_B2ps_v2", 2, 8 * GIB, 0, "arm64"),
        ("Standard_E8-2s_v3", 2, 64 * GIB, 0, "amd64"),
        ("Standard_NC12s_v3", 12, 224 * GIB, 2, "amd64"),
        ("Standard_NP10s", 10, 168 * GIB, 0, "amd64"),
        ("Standard_NV8as_v4", 8, 28 * GIB, 0, "amd64"),
    ] {
        let node = template(&azure, json!({"sku": {"name": sku}})).await.unwrap().node;
        let room = (node.capacity.cpu, node.capacity.memory, node.capacity.get(keys::NVIDIA_GPU));
        assert_eq!((room, node.labels.get(keys::ARCH)), ((cpus * 1000, memory, gpus), Some(arch)));
        let fpgas = node.capacity.get("xilinx.com/fpga-xilinx_u250_gen3x16_xdma_shell_2_1-0");
        assert_eq!(fpgas, i64::from(sku == "Standard_NP10s"));
        for label in ["accelerator", "kubernetes.azure.com/accelerator"] {
            assert_eq!(node.labels.get(label), (gpus > 0).then_some("nvidia"), "{sku}");
        }
    }
    assert_eq!(azure.requests("GET", "/skus")[0].parameter("$filter"), "location eq 'westeurope'");
}

#[tokio::test]
async fn without_the_sku_list_a_name_or_tags_must_give_the_size() {
    let azure = Harness::empty().await;
    let sized = tags(&[("resources_cpu", "3"), ("resources_memory", "9Gi")]);
    for (changes, expected) in [
        (json!({}), Ok(4000)),
        (json!({"sku": {"name": "Standard_NC24ads_A100_v4"}}), Ok(24_000)),
        (json!({"sku": {"name": "Standard_Odd"}, "tags": sized}), Ok(3000)),
        (json!({"sku": {"name": "Standard_Odd"}}), Err(true)),
    ] {
        azure.reply_once("GET", "/skus", error(403, "AuthorizationFailed", ""));
        let cpu = template(&azure, changes).await.map(|template| template.node.capacity.cpu);
        assert_eq!(cpu.map_err(|error| error.message.contains("resources_cpu")), expected);
    }
}

#[tokio::test]
async fn a_slow_sku_list_does_not_hold_up_a_size_in_the_table() {
    let azure = Harness::with_pool(0, json!({})).await;
    let size = json!([{"name": "vCPUs", "value": "3"}, {"name": "MemoryGB", "value": "9"}]);
    let sku =
        json!({"resourceType": "virtualMachines", "name": "Standard_D4s_v3", "capabilities": size});
    azure.intercept("GET", "/skus", |_, _| None);
    azure.reply_once("GET", "/skus", Reply::new(200, json!({"value": [sku]})));
    let cloud = azure.cloud(&[]).await;
    let cpu = async || cloud.template(&pool()).await.unwrap().unwrap().node.capacity.cpu;
    assert_eq!(cpu().await, 4000);
    let is_listed = async || {
        skip_time(Duration::from_secs(10)).await;
        Ok(cpu().await == 3000)
    };
    wait_until("the list", is_listed).await.unwrap();
}

#[tokio::test]
async fn the_sku_list_outlasts_a_failure_to_read_it_again() {
    let azure = Harness::with_pool(0, json!({"sku": {"name": "Standard_B2ps_v2"}})).await;
    let size = json!([{"name": "vCPUs", "value": "3"}, {"name": "MemoryGB", "value": "9"}]);
    let sku = json!({"resourceType": "virtualMachines", "name": "Standard_B2ps_v2", "capabilities": size});
    azure.reply_once("GET", "/skus", Reply::new(200, json!({"value": [sku]})));
    azure.reply_once("GET", "/skus", error(403, "AuthorizationFailed", ""));
    let cloud = azure.cloud(&[]).await;
    for lists in 1..=2 {
        let is_kept = async || {
            let cpu = cloud.template(&pool()).await?.unwrap().node.capacity.cpu;
            Ok((cpu, azure.requests("GET", "/skus").len()) == (3000, lists))
        };
        wait_until("the listed size", is_kept).await.unwrap();
        skip_time(Duration::from_secs(7 * 60 * 60)).await;
    }
}

#[tokio::test]
async fn a_tag_that_cannot_be_read_is_skipped_with_one_warning() {
    let azure = Harness::empty().await;
    for (tag, value) in [("taint_a", "b"), ("taint_a", "b:Never"), ("resources_cpu", "many")] {
        let node = template(&azure, json!({"tags": tags(&[(tag, value)])})).await.unwrap().node;
        assert_eq!((node.taints.len(), node.capacity.cpu), (0, 4000));
        let logs = capture_logs(async {
            let cloud = azure.cloud(&[]).await;
            read(&cloud).await.unwrap();
            read(&cloud).await.unwrap();
        })
        .await;
        assert_eq!(logs.matches(&format!("{tag}: ")).count(), 1);
    }
}

#[tokio::test]
async fn a_spot_set_of_aks_has_its_label_and_taint_unless_predictions_are_off() {
    const SPOT: &str = "kubernetes.azure.com/scalesetpriority";
    let spot = json!({"virtualMachineProfile": {"priority": "Spot"}});
    for (tag, predict, expected) in [
        ("aks-managed-poolName", "", true),
        ("aks-managed-poolName", "false", false),
        ("poolName", "", false),
    ] {
        let azure = Harness::with_pool(0, json!({"tags": {tag: "a"}, "properties": spot})).await;
        let cloud = azure.cloud(&[("AZURE_ENABLE_LABEL_PREDICTIONS_ON_TEMPLATE", predict)]).await;
        let node = cloud.template(&pool()).await.unwrap().unwrap().node;
        let found = (node.labels.get(SPOT) == Some("spot"), node.taint(SPOT).is_some());
        assert_eq!(found, (expected, expected), "{tag} {predict}");
    }
}

#[tokio::test]
async fn good_options_are_read_and_bad_ones_ignored() {
    let tags = tags(&[
        ("autoscaling-options_scaledownunneededtime", "30M"),
        ("autoscaling-options_scaledownutilizationthreshold", "0.25"),
        ("autoscaling-options_scaledownunreadytime", "soon"),
    ]);
    let azure = Harness::with_pool(1, json!({"tags": tags})).await;
    let expected = GroupOptions {
        unneeded_time: Some(Duration::from_secs(1800)),
        utilization_threshold: Some(0.25),
        ..GroupOptions::default()
    };
    assert_eq!(read(&azure.cloud(&[]).await).await.unwrap().options, expected);
}

#[tokio::test]
async fn sets_are_alike_by_pool_or_but_for_azures_labels() {
    let azure = Harness::empty().await;
    let comparator = Factory.build(&azure.settings(&[])).await.unwrap().comparator;
    let node = |label: (&str, &str), cpu| {
        let mut capacity = Resources::default();
        capacity.cpu = cpu;
        Template::new(Labels::from_iter([label]), Vec::new(), capacity)
    };
    for (key, other_value, other_cpu, alike) in [
        ("agentpool", "a", 8000, true),
        ("kubernetes.azure.com/agentpool", "a", 8000, true),
        ("agentpool", "b", 8000, false),
        ("agentpool", "b", 2000, true),
        ("topology.disk.csi.azure.com/zone", "b", 2000, true),
        ("kubernetes.azure.com/node-image-version", "b", 2000, true),
        ("team", "b", 2000, false),
    ] {
        let (a, b) = (node((key, "a"), 2000), node((key, other_value), other_cpu));
        assert_eq!(comparator.similar(&a, &b), alike, "{key}={other_value}, {other_cpu}");
    }
    assert!(!comparator.similar(&node(("agentpool", ""), 2000), &node(("agentpool", ""), 8000)));
}
