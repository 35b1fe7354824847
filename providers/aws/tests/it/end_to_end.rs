//! The real binary, on a real control plane, against moto.

use crate::moto::{Moto, version};
use crate::support::ENVIRONMENT;

const TAG: &str = "k8s.io/cluster-autoscaler/enabled";

#[tokio::test]
async fn from_pending_pods_to_new_nodes_and_back() {
    let moto = Moto::start().await;
    moto.group("web", &[(TAG, "true")]).launch_template(version("1")).send().await.unwrap();
    let machines = async || {
        let reply = moto.autoscaling.describe_auto_scaling_instances().send().await.unwrap();
        let instances = reply.auto_scaling_instances().iter();
        let parts =
            instances.map(|it| (it.availability_zone().unwrap(), it.instance_id().unwrap()));
        parts.map(|(zone, id)| format!("aws:///{zone}/{id}")).collect()
    };
    let configure = |command: &mut std::process::Command| {
        command
            .arg("--cloud-provider=aws")
            .arg(format!("--node-group-auto-discovery=asg:tag={TAG}"));
        command.envs(ENVIRONMENT).env("AWS_ENDPOINT_URL", &moto.url);
    };
    bellows_testkit::round_trip(configure, machines).await;
}
