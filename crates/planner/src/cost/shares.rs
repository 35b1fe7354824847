//! The share of a node's price that each of its pods pays.
//!
//! The price is spread over CPU, memory and accelerators by their list prices. A pod pays for what
//! it requests of each, out of what is allocatable, so the system's reserve is shared by all.

use std::sync::Arc;

use bellows_core::{Node, Pod, Resources, Sym, keys};
use bellows_scheduling::{NodeId, Snapshot};

use crate::cluster_state::ResourceWeights;

/// An extended resource with one of these words in its name is what its node was bought for.
const ACCELERATORS: [&str; 9] =
    ["gpu", "mig", "tpu", "npu", "fpga", "gaudi", "neuron", "neuroncore", "neurondevice"];

/// For CPU, memory and accelerators.
type Parts = [f64; 3];

/// The shares add up to at most 1.
pub(super) fn of(snapshot: &Snapshot, id: NodeId) -> impl Iterator<Item = (&Arc<Pod>, f64)> {
    let (node, pods) = (snapshot.node(id), snapshot.pods_on(id));
    let offered = node.allocatable.extended().iter();
    let accelerators: Vec<_> = offered.filter(|(name, _)| is_accelerator(name)).collect();
    let share = |part: i64, whole: i64| part.max(0) as f64 / whole.max(1) as f64;
    // In a loop of its own, the reads of pods that lie far apart in memory overlap.
    let asks: Vec<_> = pods.iter().map(|pod| &pod.class.requests).collect();
    let requested = |(asks, claimed): (&Resources, f64)| -> Parts {
        let has = &node.allocatable;
        let plugged = accelerators.iter().map(|it| share(asks.extended_amount(&it.0), it.1));
        [share(asks.cpu, has.cpu), share(asks.memory, has.memory), plugged.fold(claimed, f64::max)]
    };
    let requests: Vec<_> =
        asks.into_iter().zip(claimed_gpus(snapshot, id)).map(requested).collect();
    let mut weights = weights(node, !accelerators.is_empty());
    // On a node that is overcommitted, the pods share the whole in proportion.
    for (at, weight) in weights.iter_mut().enumerate() {
        *weight /= requests.iter().map(|it| it[at]).sum::<f64>().max(1.0);
    }
    let weighed = move |it: Parts| it.iter().zip(weights).map(|(it, weight)| it * weight).sum();
    pods.iter().zip(requests.into_iter().map(weighed))
}

fn is_accelerator(name: &Sym) -> bool {
    keys::GPUS.contains(&name.as_str())
        || name.split(['/', '.', '-', '_']).any(|word| ACCELERATORS.contains(&word))
}

/// They add up to 1, or to 0 for a node that has nothing.
fn weights(node: &Node, has_accelerators: bool) -> Parts {
    let mut worth = ResourceWeights::parts(node).map(|it| it.max(0.0));
    // As in packing, a device with no list price is worth as much as the CPU and memory.
    if has_accelerators && worth[2] == 0.0 {
        worth[2] = worth[0] + worth[1];
    }
    let whole = worth.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    worth.map(|it| it / whole)
}

/// By pod, the share of the node's GPUs that it has through resource claims. Pods that share a
/// claim share its price.
fn claimed_gpus(snapshot: &Snapshot, id: NodeId) -> Vec<f64> {
    let pods = snapshot.pods_on(id);
    let busy = snapshot.device_utilization(id, |_| true).gpus.unwrap_or(0.0);
    if busy == 0.0 {
        return vec![0.0; pods.len()];
    }
    let own = |pod: &Arc<Pod>| match snapshot.devices_held(pod, id) {
        0 => 0.0,
        _ => snapshot.device_utilization(id, |it| std::ptr::eq(it, &**pod)).gpus.unwrap_or(0.0),
    };
    let own: Vec<_> = pods.iter().map(own).collect();
    let scale = busy / own.iter().sum::<f64>().max(busy);
    own.into_iter().map(|share| share * scale).collect()
}
