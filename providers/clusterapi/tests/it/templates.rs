//! Scaling from zero.

use bellows_core::keys;
use bellows_core::provider::{ErrorKind, ProviderFactory, ProviderSettings};
use bellows_provider_clusterapi::Factory;
use serde_json::{Value, json};

use crate::management::{DEPLOYMENT, INFRASTRUCTURE, Namespace, SET};
use crate::proxy::Trouble;

pub fn capacity(entries: &[(&str, &str)]) -> Value {
    let key = |name| format!("capacity.cluster-autoscaler.kubernetes.io/{name}");
    entries.iter().map(|(name, value)| (key(name), *value)).collect()
}

pub fn referring(reference: Value) -> Value {
    json!({"spec": {"template": {"spec": {"infrastructureRef": reference}}}})
}

pub async fn annotations_alone(ns: &Namespace<'_>) {
    let annotations = capacity(&[
        ("cpu", "4"),
        ("memory", "16G"),
        ("ephemeral-disk", "100Gi"),
        ("maxPods", "200"),
        ("gpu-type", "nvidia.com/gpu"),
        ("gpu-count", "2"),
        ("labels", "team=red,node-role.kubernetes.io/worker=yes"),
        ("taints", "a=new:NoSchedule,c:NoExecute"),
    ]);
    let template = json!({
        "metadata": {"labels": {
            "node-role.kubernetes.io/worker": "no", "x.node.cluster.x-k8s.io/tier": "1",
            "xnode.cluster.x-k8s.io/no": "", "stays-on-the-machine": "",
        }},
        "spec": {"taints": [
            {"key": "a", "value": "old", "effect": "NoSchedule"}, {"key": "b", "effect": "NoSchedule"},
        ]},
    });
    let fields = json!({"metadata": {"annotations": annotations}, "spec": {"template": template}});
    let id = ns.group(DEPLOYMENT, "web", 0, fields).await;
    let env = [("CAPI_SCALE_ZERO_DEFAULT_ARCH", "s390x")].into_iter().collect();
    let provider = Factory.build(&ProviderSettings { env, ..ns.settings() }).await.unwrap();
    let node = provider.cloud.template(&id).await.unwrap().unwrap().node;
    assert_eq!(
        node.allocatable.to_string(),
        "cpu=4,memory=15625000Ki,ephemeral-storage=100Gi,pods=200,nvidia.com/gpu=2"
    );
    let labels = json!({
        keys::ARCH: "s390x", keys::OS: "linux", keys::HOSTNAME: "template", "team": "red",
        "beta.kubernetes.io/arch": "s390x", "beta.kubernetes.io/os": "linux",
        "node-role.kubernetes.io/worker": "yes", "x.node.cluster.x-k8s.io/tier": "1",
    });
    assert_eq!(json!(node.labels.to_api()), labels);
    let taints: Vec<_> = node.taints.iter().map(ToString::to_string).collect();
    assert_eq!(taints, ["b:NoSchedule", "a=new:NoSchedule", "c:NoExecute"]);
}

pub async fn annotations_override_the_infrastructure(ns: &Namespace<'_>) {
    let version = format!("{INFRASTRUCTURE}/v1beta1");
    let status = json!({
        "capacity": {"cpu": 8, "memory": "32Gi", "example.com/odd": "lots"},
        "nodeInfo": {"architecture": "arm64", "operatingSystem": "windows"},
    });
    ns.create("Metal", "big", json!({"apiVersion": version, "status": status})).await;
    let administrator = Factory.build(&ns.settings()).await.unwrap().cloud;
    let references = [
        ("old", json!({"apiVersion": version, "kind": "Metal", "name": "big"})),
        ("new", json!({"apiGroup": INFRASTRUCTURE, "kind": "Metal", "name": "big"})),
    ];
    for (name, reference) in references {
        let id = ns.group(SET, name, 0, referring(reference)).await;
        ns.annotate(SET, name, capacity(&[("memory", "30Gi")])).await;
        let node = administrator.template(&id).await.unwrap().unwrap().node;
        assert_eq!(node.capacity.to_string(), "cpu=8,memory=30Gi,pods=110");
        let system = [keys::ARCH, keys::OS].map(|key| node.labels.get(key).unwrap());
        assert_eq!(system, ["arm64", "windows"]);
    }

    let (limited, id) = (ns.provider().await.cloud, ns.id(SET, "new"));
    let error = limited.template(&id).await.unwrap_err();
    assert!(error.message.contains("get metals") && error.message.contains("forbidden"), "{error}");
    ns.annotate(SET, "new", capacity(&[("cpu", "6")])).await;
    assert_eq!(limited.template(&id).await.unwrap().unwrap().node.capacity.cpu, 6000);
}

pub async fn csi_drivers_give_volume_limits(ns: &Namespace<'_>) {
    let (id, provider) = (ns.web(0).await, ns.provider().await.cloud);
    let drivers = "disk.example.com=25, nfs.example.com = 4,endless=0,bare,odd=-1,=3";
    let annotations = capacity(&[("cpu", "2"), ("memory", "8Gi"), ("csi-driver", drivers)]);
    ns.annotate(DEPLOYMENT, "web", annotations).await;
    let limits = provider.template(&id).await.unwrap().unwrap().volume_limits();
    assert_eq!(limits, [("disk.example.com".into(), 25), ("nfs.example.com".into(), 4)]);
}

pub async fn a_dra_driver_publishes_the_gpus(ns: &Namespace<'_>) {
    let (id, provider) = (ns.web(0).await, ns.provider().await.cloud);
    let template = async |annotations: &[(&str, &str)]| {
        ns.annotate(DEPLOYMENT, "web", capacity(annotations)).await;
        provider.template(&id).await.map(|template| template.unwrap().node)
    };
    let node = template(&[("cpu", "2"), ("memory", "8Gi"), ("dra-driver", "cards.example.com")]);
    assert_eq!(node.await.unwrap().devices, []);

    let node = template(&[("gpu-count", "2")]).await.unwrap();
    let gpu = |name| json!({"name": name, "attributes": {"type": {"string": "gpu"}}});
    assert_eq!(node.devices[0].driver, "cards.example.com");
    assert_eq!(json!(node.devices[0].devices), json!([gpu("gpu-0"), gpu("gpu-1")]));
    assert_eq!(node.allocatable.to_string(), "cpu=2,memory=8Gi,pods=110");

    for count in ["1025", "-1", "many"] {
        let error = template(&[("gpu-count", count)]).await.unwrap_err();
        assert!(error.message.contains("is not from 0 to 1024"), "{error}");
    }
    let node = template(&[("gpu-count", "1"), ("gpu-type", keys::NVIDIA_GPU)]).await.unwrap();
    assert_eq!((node.allocatable.get(keys::NVIDIA_GPU), node.devices[0].units()), (1, 1));
}

pub async fn what_is_missing_or_wrong(ns: &Namespace<'_>) {
    let (id, provider) = (ns.web(0).await, ns.provider().await.cloud);
    ns.annotate(DEPLOYMENT, "web", capacity(&[("cpu", "2")])).await;
    assert_eq!(provider.template(&id).await, Ok(None), "its memory is unknown");
    ns.annotate(DEPLOYMENT, "web", capacity(&[("memory", "8GB")])).await;
    let error = provider.template(&id).await.unwrap_err();
    assert!(error.kind == ErrorKind::Config && error.message.contains("memory"), "{error}");

    let partly_bad = [("memory", "8G"), ("labels", "a,b=c"), ("taints", "a,b:NoSchedule,c:Never")];
    ns.annotate(DEPLOYMENT, "web", capacity(&partly_bad)).await;
    let env = [("CAPI_SCALE_ZERO_DEFAULT_ARCH", "z80")].into_iter().collect();
    let provider = Factory.build(&ProviderSettings { env, ..ns.settings() }).await.unwrap();
    let node = provider.cloud.template(&id).await.unwrap().unwrap().node;
    assert_eq!(
        ["a", "b", keys::ARCH].map(|key| node.labels.get(key)),
        [None, Some("c"), Some("amd64")]
    );
    assert_eq!(node.taints, ["b:NoSchedule".parse().unwrap()]);
}

pub async fn annotations_stand_in_for_an_infrastructure_that_is_down(ns: &Namespace<'_>) {
    ns.grant(&[json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get"]})]).await;
    let version = format!("{INFRASTRUCTURE}/v1beta1");
    let status = json!({"nodeInfo": {"architecture": "arm64"}});
    ns.create("Metal", "big", json!({"apiVersion": version, "status": status})).await;
    let reference = json!({"apiVersion": version, "kind": "Metal", "name": "big"});
    let id = ns.group(SET, "web", 0, referring(reference)).await;
    ns.annotate(SET, "web", capacity(&[("cpu", "2"), ("memory", "8Gi")])).await;
    let provider = ns.provider().await.cloud;
    // Once the infrastructure has spoken, an error keeps its word in force.
    for (is_down, expected) in [(true, Some("amd64")), (false, Some("arm64")), (true, None)] {
        ns.proxy.set(is_down.then_some(Trouble::Fail("/metals/big", 500)));
        let node = provider.template(&id).await.ok().map(|it| it.unwrap().node);
        assert_eq!(node.as_ref().and_then(|it| it.labels.get(keys::ARCH)), expected);
    }
}
