//! The volume plugins.

use std::sync::Arc;

use bellows_core::Kind;
use bellows_scheduling::Expected;

use crate::fixture::{Cluster, node, pod};

const COMPLETED: &str = "annotations: {pv.kubernetes.io/bind-completed: 'yes'}";
const WAITS: &str = "volumeBindingMode: WaitForFirstConsumer";
const ONLY_B: &str = "allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [b]}]}]";

fn mounts(claims: &[&str]) -> String {
    let volumes: Vec<_> =
        claims.iter().map(|it| format!("{{persistentVolumeClaim: {{claimName: {it}}}}}")).collect();
    format!("spec: {{volumes: [{}]}}", volumes.join(", "))
}

fn only_on(key: &str, value: &str) -> String {
    format!(
        "nodeAffinity: {{required: {{nodeSelectorTerms: \
         [{{matchExpressions: [{{key: {key}, operator: In, values: [{value}]}}]}}]}}}}"
    )
}

impl Cluster {
    fn bound(&mut self, name: &str, claim_spec: &str, volume: &str) {
        let claim =
            format!("metadata: {{{COMPLETED}}}, spec: {{volumeName: {name}, {claim_spec}}}");
        self.add(&Kind::CLAIM, name, &claim);
        self.add(&Kind::VOLUME, name, volume);
    }

    fn unbound(&mut self, name: &str, class: &str, size: &str, more: &str) {
        let size = format!("resources: {{requests: {{storage: {size}}}}}");
        self.add(
            &Kind::CLAIM,
            name,
            &format!("spec: {{storageClassName: {class}, {size}, {more}}}"),
        );
    }

    fn local(&mut self, name: &str, node: &str, size: &str) {
        self.add(
            &Kind::STORAGE_CLASS,
            "local",
            &format!("{WAITS}, provisioner: kubernetes.io/no-provisioner"),
        );
        let affinity = only_on("kubernetes.io/hostname", node);
        let fields = format!(
            "labels: {{id: {name}}}, status: {{phase: Available}}, spec: {{storageClassName: local, \
             accessModes: [ReadWriteOnce], capacity: {{storage: {size}}}, {affinity}}}"
        );
        self.add(&Kind::VOLUME, name, &fields);
    }

    fn limit(&mut self, node: &str, driver: &str, count: u32) {
        let fields =
            format!("spec: {{drivers: [{{name: {driver}, allocatable: {{count: {count}}}}}]}}");
        self.add(&Kind::CSI_NODE, node, &fields);
    }
}

#[test]
fn a_claim_must_exist_and_be_bound_or_wait_for_its_consumer() {
    let mut cluster = Cluster::zoned();
    cluster.add(&Kind::STORAGE_CLASS, "now", "provisioner: d, volumeBindingMode: Immediate");
    cluster.unbound("early", "now", "1Gi", "");
    cluster.add(&Kind::CLAIM, "lost", "status: {phase: Lost}");
    cluster.bound("zonal", "", &format!("spec: {{{}}}", only_on("zone", "b")));
    cluster.bound("odd", "", &format!("spec: {{{}}}", only_on("zone", "a").replace("In", "By")));
    for (claim, why) in [
        ("absent", "volume claim absent does not exist"),
        ("early", "volume claim early is not bound to a volume"),
        (
            "lost",
            "volume claim lost is being deleted, has lost its volume or belongs to another pod",
        ),
        ("zonal", "node does not match the node affinity of the volume of claim zonal"),
        ("odd", "node does not match the node affinity of the volume of claim odd"),
    ] {
        assert_eq!(cluster.why(&mounts(&[claim]), "a1"), format!("VolumeBinding: {why}"));
    }
    assert_eq!(cluster.fits(&mounts(&["zonal"])), "b1");
    assert_eq!(cluster.0.storage_class_of(&"default".into(), &"early".into()), Some("now".into()));
}

#[test]
fn zone_labels_bind_a_volume_on_nodes_that_have_any() {
    let zone = |it| format!("labels: {{topology.kubernetes.io/zone: {it}}}");
    let mut cluster =
        Cluster::new(&[("a", &zone("a")), ("b", &zone("b")), ("c", &zone("c")), ("x", "")]);
    cluster.bound("new", "", &zone("a__b"));
    cluster.bound("old", "", "labels: {failure-domain.beta.kubernetes.io/zone: c}");
    assert_eq!(cluster.fits(&mounts(&["new"])), "a b x");
    assert_eq!(cluster.fits(&mounts(&["old"])), "c x");
}

#[test]
fn a_migrated_volume_follows_the_zone_label_of_its_driver() {
    let moved = "labels: {topology.gke.io/zone: a}";
    let mut cluster = Cluster::new(&[("moved", moved), ("unmoved", moved)]);
    let plugins = "storage.alpha.kubernetes.io/migrated-plugins: kubernetes.io/gce-pd";
    cluster.add(&Kind::CSI_NODE, "moved", &format!("metadata: {{annotations: {{{plugins}}}}}"));
    let affinity = only_on("topology.kubernetes.io/zone", "a");
    cluster.bound("pd", "", &format!("spec: {{gcePersistentDisk: {{pdName: d}}, {affinity}}}"));
    assert_eq!(cluster.fits(&mounts(&["pd"])), "moved");
}

#[test]
fn waiting_claims_match_free_volumes() {
    let mut cluster = Cluster::zoned();
    cluster.local("small", "a1", "1Gi");
    cluster.local("large", "a1", "9Gi");
    cluster.local("middle", "b1", "5Gi");
    for (size, more, nodes) in [
        ("1Gi", "", "a1 b1"),
        ("6Gi", "", "a1"),
        ("10Gi", "", ""),
        ("1Gi", "accessModes: [ReadWriteMany]", ""),
        ("1Gi", "volumeMode: Block", ""),
        ("1Gi", "selector: {matchLabels: {id: middle}}", "b1"),
    ] {
        cluster.unbound("c", "local", size, more);
        assert_eq!(cluster.fits(&mounts(&["c"])), nodes, "{size} {more}");
    }
    cluster.unbound("c", "local", "1Gi", "");
    cluster.unbound("d", "local", "4Gi", "");
    assert_eq!(cluster.fits(&mounts(&["d", "c"])), "a1");

    let reserved = format!(
        "spec: {{storageClassName: local, capacity: {{storage: 1Gi}}, \
         claimRef: {{namespace: default, name: c}}, {}}}",
        only_on("kubernetes.io/hostname", "x")
    );
    cluster.add(&Kind::VOLUME, "reserved", &reserved);
    assert_eq!(cluster.fits(&mounts(&["c"])), "x");
}

#[test]
fn a_trial_takes_the_volume_until_it_is_undone() {
    let mut cluster = Cluster::zoned();
    cluster.local("one", "a1", "1Gi");
    cluster.local("two", "b1", "1Gi");
    cluster.unbound("c", "local", "1Gi", "");
    cluster.unbound("d", "local", "1Gi", "");
    let (first, a1, start) = (pod("first", &mounts(&["c"])), cluster.id("a1"), cluster.0.mark());
    let both = |cluster: &mut Cluster| ["c", "d"].map(|claim| cluster.fits(&mounts(&[claim])));
    cluster.0.place(&first, a1);
    assert_eq!(both(&mut cluster), ["a1", "b1"]);
    let placed = cluster.0.mark();
    cluster.0.unplace(&first, a1);
    assert_eq!(both(&mut cluster), ["a1 b1", "a1 b1"]);
    cluster.0.rollback(placed);
    assert_eq!(both(&mut cluster), ["a1", "b1"]);
    cluster.0.rollback(start);
    assert_eq!(both(&mut cluster), ["a1 b1", "a1 b1"]);
}

#[test]
fn provisioning_heeds_topologies_capacity_and_the_selected_node() {
    let mut cluster = Cluster::zoned();
    cluster.add(&Kind::STORAGE_CLASS, "zonal", &format!("{WAITS}, provisioner: d, {ONLY_B}"));
    cluster.add(&Kind::STORAGE_CLASS, "any", &format!("{WAITS}, provisioner: d"));
    cluster.unbound("zonal", "zonal", "1Gi", "");
    cluster.unbound("any", "any", "2Gi", "");
    let selected = "metadata: {annotations: {volume.kubernetes.io/selected-node: a2}}";
    cluster.add(&Kind::CLAIM, "begun", &format!("{selected}, spec: {{storageClassName: any}}"));
    assert_eq!(cluster.fits(&mounts(&["zonal"])), "b1");
    assert_eq!(cluster.fits(&mounts(&["any"])), "a1 a2 b1 x");
    assert_eq!(cluster.fits(&mounts(&["begun"])), "a2");

    cluster.add(&Kind::CSI_DRIVER, "d", "spec: {storageCapacity: true}");
    for (zone, room) in [("a", "capacity: 2Gi"), ("b", "capacity: 9Gi, maximumVolumeSize: 1Gi")] {
        let nodes = format!("nodeTopology: {{matchLabels: {{zone: {zone}}}}}");
        cluster.add(&Kind::CSI_CAPACITY, zone, &format!("storageClassName: any, {nodes}, {room}"));
    }
    assert_eq!(cluster.fits(&mounts(&["any"])), "a1 a2");
}

#[test]
fn an_ephemeral_volume_is_its_pods_own_and_is_made_anew_for_a_replacement() {
    let mut cluster = Cluster::zoned();
    let topologies = ONLY_B.replace("[b]", "[a]");
    cluster.add(&Kind::STORAGE_CLASS, "c", &format!("{WAITS}, provisioner: d, {topologies}"));
    let owned = |uid| {
        format!(
            "metadata: {{{COMPLETED}, ownerReferences: [{{uid: {uid}, controller: true}}]}}, \
             spec: {{storageClassName: c, volumeName: v}}"
        )
    };
    cluster.add(
        &Kind::VOLUME,
        "v",
        &format!("spec: {{{}}}", only_on("kubernetes.io/hostname", "a1")),
    );
    let pod = pod("p", "spec: {volumes: [{name: scratch, ephemeral: {}}]}");
    cluster.add(&Kind::CLAIM, "p-scratch", &owned("another"));
    assert_eq!(cluster.accepting(&pod), "");
    cluster.add(&Kind::CLAIM, "p-scratch", &owned("p"));
    assert_eq!(cluster.accepting(&pod), "a1");
    assert_eq!(cluster.accepting(&Arc::new(pod.replacement())), "a1 a2");
}

#[test]
fn a_read_write_once_pod_claim_has_one_user() {
    let mut cluster = Cluster::zoned();
    cluster.bound("solo", "accessModes: [ReadWriteOncePod]", "");
    let user = cluster.run("user", "a1", &mounts(&["solo"]));
    assert_eq!(cluster.fits(&mounts(&["solo"])), "");
    cluster.0.unplace(&user, cluster.id("a1"));
    assert_eq!(cluster.fits(&mounts(&["solo"])), "a1 a2 b1 x");
}

#[test]
fn in_tree_disks_are_shared_only_for_reading() {
    let disk = |source: &str| format!("spec: {{volumes: [{{{source}}}]}}");
    for (held, wanted, fits) in [
        ("gcePersistentDisk: {pdName: d}", "gcePersistentDisk: {pdName: d, readOnly: true}", false),
        ("gcePersistentDisk: {pdName: d}", "gcePersistentDisk: {pdName: e}", true),
        ("iscsi: {iqn: d, readOnly: true}", "iscsi: {iqn: d, readOnly: true}", true),
        ("awsElasticBlockStore: {volumeID: d}", "awsElasticBlockStore: {volumeID: d}", false),
        ("rbd: {image: d, monitors: [a, b]}", "rbd: {image: d, monitors: [b]}", false),
        ("rbd: {image: d, monitors: [a]}", "rbd: {image: d, monitors: [b]}", true),
    ] {
        let mut cluster = Cluster::new(&[("n1", "")]);
        cluster.run("holder", "n1", &disk(held));
        assert_eq!(cluster.fits(&disk(wanted)) == "n1", fits, "{held} and {wanted}");
    }
}

#[test]
fn volume_limits_count_each_volume_once_whatever_holds_it() {
    let ebs = "ebs.csi.aws.com";
    let mut cluster = Cluster::new(&[("n1", "")]);
    let csi = |handle| format!("spec: {{csi: {{driver: {ebs}, volumeHandle: {handle}}}}}");
    for name in ["held", "stuck", "free"] {
        cluster.bound(name, "", &csi(name));
    }
    cluster.add(
        &Kind::STORAGE_CLASS,
        "old",
        &format!("{WAITS}, provisioner: kubernetes.io/aws-ebs"),
    );
    cluster.unbound("awaited", "old", "1Gi", "");
    cluster.run("a", "n1", &mounts(&["held"]));
    cluster.run("b", "n1", "spec: {volumes: [{awsElasticBlockStore: {volumeID: 'aws://z/held'}}]}");
    for name in ["held", "stuck"] {
        let source = format!("source: {{persistentVolumeName: {name}}}");
        let fields = format!("spec: {{nodeName: n1, attacher: {ebs}, {source}}}");
        cluster.add(&Kind::VOLUME_ATTACHMENT, name, &fields);
    }
    cluster.limit("n1", ebs, 3);
    assert_eq!(cluster.fits(&mounts(&["free", "held"])), "n1");
    assert_eq!(
        cluster.why(&mounts(&["free", "awaited"]), "n1"),
        "NodeVolumeLimits: node would exceed its max volume count for the driver ebs.csi.aws.com"
    );

    cluster.limit("n1", ebs, 1);
    let twin = cluster.0.add_node(node("twin", ""));
    let like = Some(cluster.0.node(cluster.id("n1")).clone());
    cluster.0.expect(twin, &Expected { like, ..Expected::default() }.into());
    cluster.0.add_node(node("stranger", ""));
    assert_eq!(cluster.fits(&mounts(&["held"])), "n1 twin stranger");
    assert_eq!(cluster.fits(&mounts(&["free", "awaited"])), "stranger");
}

#[test]
fn a_new_node_brings_its_own_storage_capacity() {
    let mut cluster = Cluster::new(&[("full", ""), ("roomy", ""), ("diskless", "")]);
    cluster.add(&Kind::CSI_DRIVER, "d", "spec: {storageCapacity: true}");
    cluster.add(&Kind::STORAGE_CLASS, "lvm", &format!("{WAITS}, provisioner: d"));
    for (name, left) in [("full", "1Gi"), ("roomy", "9Gi")] {
        let nodes = format!("nodeTopology: {{matchLabels: {{kubernetes.io/hostname: {name}}}}}");
        let fields = format!("storageClassName: lvm, {nodes}, capacity: {left}");
        cluster.add(&Kind::CSI_CAPACITY, name, &fields);
    }
    cluster.unbound("c", "lvm", "5Gi", "");
    let has_own = |name| cluster.0.has_own_storage_capacity(cluster.id(name));
    assert_eq!(["full", "diskless"].map(has_own), [true, false]);
    for (name, like, is_unused) in [
        ("like-used", Some("full"), false),
        ("like-small", Some("full"), true),
        ("like-large", Some("roomy"), true),
        ("like-diskless", Some("diskless"), true),
        ("unknown", None, false),
    ] {
        let like = like.map(|it| cluster.0.node(cluster.id(it)).clone());
        let id = cluster.0.add_node(node(name, ""));
        cluster.0.expect(id, &Arc::new(Expected { like, is_unused, ..Expected::default() }));
    }
    assert_eq!(cluster.fits(&mounts(&["c"])), "roomy like-used like-large unknown");
}

#[test]
fn claims_that_suit_the_same_nodes_have_equal_needs() {
    let mut cluster = Cluster::zoned();
    cluster.add(&Kind::STORAGE_CLASS, "any", &format!("{WAITS}, provisioner: d"));
    for (name, zone) in [("a", "a"), ("also-a", "a"), ("b", "b")] {
        cluster.bound(name, "", &format!("spec: {{{}}}", only_on("zone", zone)));
    }
    for (name, size) in [("small", "1Gi"), ("also-small", "1Gi"), ("large", "9Gi")] {
        cluster.unbound(name, "any", size, "");
    }
    cluster.unbound("selective", "any", "1Gi", "selector: {matchLabels: {id: x}}");
    cluster.bound("in-use", "accessModes: [ReadWriteOncePod]", "");
    cluster.run("user", "a1", &mounts(&["in-use"]));
    let needs = |claim| cluster.0.claim_needs(&pod("p", &mounts(&[claim])));
    for (one, same, other) in [("a", "also-a", "b"), ("small", "also-small", "large")] {
        assert!(needs(one).is_some() && needs(one) == needs(same), "{one}");
        assert!(needs(other).is_some() && needs(one) != needs(other), "{one}");
    }
    for claim in ["absent", "selective", "in-use"] {
        assert!(needs(claim).is_none(), "{claim}");
    }
}
