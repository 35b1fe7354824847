//! Random clusters of devices. The nodes are roomy and plain, so that devices decide each verdict.
//!
//! These shapes are left out, because by its source 1.34 mishandles them. The model does not
//! follow it there.
//!
//! | Shape | What 1.34 does |
//! |---|---|
//! | A selector that fails; `All` beside an incomplete pool, or under a constraint; an invalid pool | Aborts the pod's cycle, so no node has a verdict. |
//! | A slice with fewer devices than a request gets, or with shared devices first; so also `All` across network pools | Checks a request's nth device against the capacity of the slice's nth, or panics. Slices are padded with devices that no class selects. |
//! | `All` of shared devices after another request | Overlooks the capacity that the other took. |
//! | `All` in a later entry of `firstAvailable` | Goes on with the first entry after one device. |
//! | Partitions that are tainted, shared or under a constraint | Keeps the counters of a device that it passed over. |
//! | Counters in another slice than their devices | Looks for them only in the device's slice. |
//! | `distinctAttribute` on a request for several shared devices | Remembers one device for each request. |
//! | A pool whose slices reach different nodes | Judges its generation and completeness by those that reach the node. |
//! | A pod that names one claim twice | Allocates it twice. |
//! | An extended resource in an init container that is not a sidecar | Gives it devices of its own, where the model reuses those of the other containers. |
//!
//! Nor is a pod whose claim has yet to be made from its template: the scheduler waits, and the
//! model reads the template.

mod claims;
mod pods;
mod selectors;
mod slices;
mod taints;

use serde_json::json;

use super::{NODES, PROBES, World, ZONE, ZONES};
use crate::Case;
use crate::features::{FEATURES, Feature};

const V1: &str = "resource.k8s.io/v1";
/// The extended resource that a class provides, and on some nodes a device plugin.
const EXTENDED: &str = "example.com/gpu";

/// Each kind of device has its own driver, and a class of the same name.
const GPU: &str = "gpu.example.com";
const PARTITIONED: &str = "mig.example.com";
const SHARED: &str = "shared.example.com";
const NETWORK: &str = "fabric.example.com";
const PER_DEVICE: &str = "fpga.example.com";
/// Its devices have binding conditions, which nothing here would meet for a pod that is placed.
const SLOW: &str = "slow.example.com";
const DRIVERS: [&str; 6] = [GPU, PARTITIONED, SHARED, NETWORK, PER_DEVICE, SLOW];

/// A class of some of the GPUs, and one of every driver's devices.
const SOME_GPUS: &str = "some-gpus";
const ANY: &str = "any";

/// The case of a seed, in which pods ask for devices.
pub fn generate_devices(seed: u64) -> Case {
    // `All` aborts a pod's cycle if any node has an incomplete pool, so a case has one or the other.
    let has_incomplete_pools = seed.is_multiple_of(3);
    let mut fleet = Fleet {
        world: World::new(seed),
        has_incomplete_pools,
        allocated: Vec::new(),
        unallocated: Vec::new(),
    };
    fleet.add_classes();
    (1..=NODES).for_each(|number| fleet.add_node(&format!("node-{number}")));
    fleet.add_network_pools();
    fleet.add_taint_rules();
    fleet.add_shared_claims();
    (0..PROBES).for_each(|number| fleet.add_probe(number));
    fleet.world.finish()
}

struct Fleet {
    world: World,
    has_incomplete_pools: bool,
    /// The claims that any pod may name.
    allocated: Vec<String>,
    unallocated: Vec<(String, Vec<Feature>)>,
}

impl Fleet {
    fn add_classes(&mut self) {
        let of = |driver: &str| {
            format!("device.driver == '{driver}' && !has(device.attributes['{driver}'].spare)")
        };
        let some = selectors::expression(&mut self.world.dice, GPU, &mut Vec::new());
        let any = "!('spare' in device.attributes[device.driver])".to_owned();
        let classes = DRIVERS.map(|driver| (driver, vec![of(driver)])).into_iter();
        for (name, all) in classes.chain([(SOME_GPUS, vec![of(GPU), some]), (ANY, vec![any])]) {
            let selectors: Vec<_> = all.iter().map(|it| selectors::selector(it)).collect();
            let resource = (name == GPU).then_some(EXTENDED);
            let spec = json!({"selectors": selectors, "extendedResourceName": resource});
            self.world.add(V1, "DeviceClass", name, json!({"spec": spec}));
        }
    }

    fn add_node(&mut self, name: &str) {
        let features = self.add_local_pools(name);
        let dice = &mut self.world.dice;
        let plugin = dice.perhaps(30, &["0", "1", "2", "4"]);
        let is_in_use = !plugin.is_null() && dice.chance(40);
        let labels =
            json!({ZONE: dice.perhaps(90, &ZONES), "rack": dice.pick(&["r0", "r1", "r2"])});
        let node = json!({
            "metadata": {"labels": labels, "annotations": {FEATURES: features.join(",")}},
            "status": {"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110", EXTENDED: plugin}},
        });
        self.world.add("v1", "Node", name, node);
        if is_in_use {
            let spec = json!({"nodeName": name, "containers": [pods::container("main", Some(1))]});
            self.world.add("v1", "Pod", &format!("shop/on-{name}"), json!({"spec": spec}));
        }
    }
}
