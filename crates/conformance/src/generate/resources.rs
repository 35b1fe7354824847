//! Containers, with their requests, ports and resizes.

use serde_json::{Value, json};

use super::dice::Dice;

const CPU: [&str; 9] = ["0", "1m", "100m", "250m", "0.5", "500m", "1", "1e-1", "249500u"];
const MEMORY: [&str; 9] =
    ["0", "128Mi", "0.5Gi", "512Mi", "1Gi", "1G", "129e6", "1048576Ki", "268435455500m"];

/// The parts of a pod's spec that take room. `ports` and `heavy` are the chances of host ports
/// and of large or unusual requests.
pub(super) fn spec(dice: &mut Dice, ports: u32, heavy: u32) -> Value {
    let pod_level = dice.chance(4 + heavy / 4);
    let heavy = if pod_level { 0 } else { heavy };
    let host_network = dice.chance(ports / 5);
    let mut free_ports = vec![80, 443, 53, 9100];
    let mut container = |dice: &mut Dice, name: String| {
        let port = dice.maybe(ports, |dice| {
            let number = free_ports.remove(dice.number(1..=free_ports.len() as u32) as usize - 1);
            json!([{
                "containerPort": number,
                "hostPort": dice.perhaps(if host_network { 50 } else { 90 }, &[number]),
                "protocol": dice.perhaps(40, &["TCP", "UDP", "SCTP"]),
                "hostIP": dice.perhaps(40, &["0.0.0.0", "10.0.0.1", "10.0.0.2", "::"]),
            }])
        });
        json!({"name": name, "image": "pause", "resources": requirements(dice, heavy), "ports": port})
    };
    let containers: Value =
        (0..dice.pick(&[1, 1, 2])).map(|at| container(dice, format!("main-{at}"))).collect();
    let mut init = Vec::new();
    for at in 0..dice.pick(&[0, 0, 0, 0, 1, 2]) {
        init.push_mut(container(dice, format!("init-{at}")))["restartPolicy"] =
            dice.perhaps(50, &["Always"]);
    }
    // A pod may ask for no less than its containers do.
    let whole_pod = json!({dice.pick(&["requests", "requests", "limits"]): {
        "cpu": dice.perhaps(70, &["4", "4500m"]),
        "memory": dice.perhaps(70, &["4Gi", "6Gi"]),
    }});
    json!({
        "containers": containers,
        "initContainers": (!init.is_empty()).then_some(init),
        "hostNetwork": host_network.then_some(true),
        "resources": pod_level.then_some(whole_pod),
        "overhead": dice.maybe(8, |dice| json!({"cpu": dice.perhaps(70, &CPU), "memory": dice.pick(&MEMORY)})),
    })
}

fn requirements(dice: &mut Dice, heavy: u32) -> Value {
    let mut amounts = json!({"cpu": dice.perhaps(80, &CPU), "memory": dice.perhaps(80, &MEMORY)});
    if dice.chance(heavy) {
        amounts["cpu"] = dice.perhaps(80, &["1500m", "2", "3", "3.5", "4"]);
        amounts["memory"] = dice.pick(&["2Gi", "3Gi", "4Gi", "4294967297", "7G"]).into();
    }
    amounts["ephemeral-storage"] = dice.perhaps(heavy / 2, &["0", "5Gi", "10Gi", "15G"]);
    let mut requirements =
        json!({dice.pick(&["requests", "requests", "requests", "limits"]): amounts});
    if dice.chance(heavy / 2) {
        let (name, amount) = dice.pick(&[
            ("example.com/gpu", "0"),
            ("example.com/gpu", "1"),
            ("example.com/gpu", "2000m"),
            ("example.com/dongle", "1"),
            ("vendor.example/licence", "1"),
            ("hugepages-2Mi", "512Mi"),
        ]);
        // Huge pages cannot be asked for alone.
        if !name.starts_with("hugepages") || !amounts["memory"].is_null() {
            requirements["limits"][name] = json!(amount);
        }
    }
    requirements
}

/// The status of a pod whose containers do not yet have what its spec asks for.
pub(super) fn resizing(dice: &mut Dice, spec: &Value) -> Value {
    let amounts = |dice: &mut Dice| json!({"cpu": dice.perhaps(85, &["100m", "1", "2"]), "memory": dice.perhaps(85, &["128Mi", "2Gi"])});
    let mut statuses = |containers: &Value| -> Value {
        let status = |container: &Value| {
            json!({
                "name": container["name"],
                "resources": dice.maybe(85, |dice| json!({"requests": amounts(dice)})),
                "allocatedResources": dice.maybe(70, amounts),
            })
        };
        containers.as_array().into_iter().flatten().map(status).collect()
    };
    let (containers, init) = (statuses(&spec["containers"]), statuses(&spec["initContainers"]));
    let pending = |dice: &mut Dice| json!([{"type": "PodResizePending", "status": "True", "reason": dice.pick(&["Infeasible", "Deferred"])}]);
    json!({"phase": "Running", "containerStatuses": containers, "initContainerStatuses": init,
        "conditions": dice.maybe(60, pending)})
}
