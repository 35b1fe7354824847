//! The provider against moto, an independent implementation of AWS's protocols.

use std::process::Command;

use async_trait::async_trait;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_autoscaling::config::{Credentials, SharedCredentialsProvider};
use aws_sdk_autoscaling::operation::create_auto_scaling_group::builders::CreateAutoScalingGroupFluentBuilder;
use aws_sdk_autoscaling::types::{
    LaunchTemplate, LaunchTemplateOverrides, LaunchTemplateSpecification, MixedInstancesPolicy, Tag,
};
use aws_sdk_ec2::types::RequestLaunchTemplateData;
use aws_sdk_eks::types::{Taint, TaintEffect};
use bellows_core::provider::{GroupId, GroupSpec, Provider, ProviderSettings};
use bellows_core::{Node, keys};
use bellows_testkit::conformance::{self, Ability, Cloud, Fault};
use bellows_testkit::{Process, free_port, installed, wait_until};

use crate::fake::{Fake, mixed_policy, spot_warning};
use crate::support::{REGION, ZONE, build, names, read, settings, with_queue};

const IMAGE: &str = "ami-12c6146b";

pub struct Moto {
    pub url: String,
    pub autoscaling: aws_sdk_autoscaling::Client,
    config: SdkConfig,
    _process: Process,
    _folder: tempfile::TempDir,
}

impl Moto {
    pub async fn start() -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port().unwrap());
        let mut command = Command::new(installed("BELLOWS_MOTO_SERVER").unwrap());
        command.args(["--host", "127.0.0.1", "--port", &port.to_string()]);
        command.env_clear().env("HOME", folder.path()).env("AWS_EC2_METADATA_DISABLED", "true");
        let mut process = Process::spawn(&mut command, &folder.path().join("log")).unwrap();
        process.wait_for_log("Running on").await.unwrap();

        let url = format!("http://127.0.0.1:{port}");
        let keys = Credentials::new("testing", "testing", None, None, "test");
        let config = SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .http_client(aws_smithy_http_client::Builder::new().build_http())
            .credentials_provider(SharedCredentialsProvider::new(keys))
            .region(Region::new(REGION))
            .endpoint_url(&url)
            .build();
        let autoscaling = aws_sdk_autoscaling::Client::new(&config);
        let moto = Self { url, autoscaling, config, _process: process, _folder: folder };
        moto.create_template().await;
        moto
    }

    /// Version 1, the default, is an m5.large. Version 2 has a GPU.
    async fn create_template(&self) {
        let ec2 = aws_sdk_ec2::Client::new(&self.config);
        let data = |name: &str| {
            RequestLaunchTemplateData::builder().image_id(IMAGE).instance_type(name.into()).build()
        };
        let first = ec2.create_launch_template().launch_template_name("nodes");
        first.launch_template_data(data("m5.large")).send().await.unwrap();
        let second = ec2.create_launch_template_version().launch_template_name("nodes");
        second.launch_template_data(data("g4dn.xlarge")).send().await.unwrap();
    }

    /// An empty group that has yet to be told what to launch.
    pub fn group(&self, name: &str, tags: &[(&str, &str)]) -> CreateAutoScalingGroupFluentBuilder {
        let tag = |(key, value): &(&str, &str)| Tag::builder().key(*key).value(*value).build();
        let call = self.autoscaling.create_auto_scaling_group().auto_scaling_group_name(name);
        let call = call.min_size(0).max_size(5).availability_zones(ZONE);
        call.set_tags(Some(tags.iter().map(tag).collect()))
    }

    async fn node_of(&self, name: &str) -> Node {
        let provider = build(&self.url, settings(&[&format!("0:5:{name}")])).await;
        provider.cloud.template(&name.into()).await.unwrap().unwrap().node
    }
}

pub fn version(version: &str) -> LaunchTemplateSpecification {
    LaunchTemplateSpecification::builder().launch_template_name("nodes").version(version).build()
}

#[async_trait]
impl Cloud for Moto {
    fn lacks(&self) -> &[Ability] {
        &[
            Ability::Inject(Fault::Stockout),
            Ability::Inject(Fault::Stall),
            Ability::Inject(Fault::Outage),
            Ability::Inject(Fault::LostReply),
        ]
    }

    async fn create_group(&self, spec: &GroupSpec) -> GroupId {
        let group = self.group(&spec.name, &[]).launch_template(version("1"));
        let group = group.min_size(spec.min_size as i32).max_size(spec.max_size as i32);
        group.send().await.unwrap();
        spec.name.as_str().into()
    }

    async fn provider(&self, groups: &[GroupSpec]) -> Provider {
        build(&self.url, ProviderSettings { groups: groups.to_vec(), ..settings(&[]) }).await
    }
}

/// One test, since moto is slow to start.
#[tokio::test]
async fn conforms_discovers_and_describes() {
    let moto = Moto::start().await;
    discovery_needs_every_tag_of_every_flag(&moto).await;
    launch_templates_by_version(&moto).await;
    launch_configurations(&moto).await;
    mixed_types_count_as_the_smallest(&moto).await;
    managed_node_groups(&moto).await;
    names_of_types_agree_with_ec2(&moto).await;
    notices_come_through_sqs(&moto).await;
    conformance::run(&moto).await;
}

async fn discovery_needs_every_tag_of_every_flag(moto: &Moto) {
    let groups: [(_, &[_]); 4] = [
        ("all", &[("on", "x"), ("cluster", "a=b"), ("team", "")]),
        ("other-value", &[("on", "x"), ("cluster", "c"), ("team", "")]),
        ("one-flag", &[("on", "x"), ("cluster", "a=b")]),
        ("untagged", &[]),
    ];
    for (name, tags) in groups {
        moto.group(name, tags).launch_template(version("1")).send().await.unwrap();
    }
    let provider = build(&moto.url, settings(&["asg:tag=on,cluster=a=b", "asg:tag=team"])).await;
    assert_eq!(names(&provider).await, ["all"]);
}

async fn launch_templates_by_version(moto: &Moto) {
    for (name, wanted) in [("default", "$Default"), ("latest", "$Latest")] {
        moto.group(name, &[]).launch_template(version(wanted)).send().await.unwrap();
    }
    let node = moto.node_of("default").await;
    assert_eq!(node.allocatable.to_string(), "cpu=2,memory=8Gi,pods=110");
    let labels: Vec<_> = node.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let expected = [
        "beta.kubernetes.io/arch=amd64",
        "beta.kubernetes.io/instance-type=m5.large",
        "beta.kubernetes.io/os=linux",
        "failure-domain.beta.kubernetes.io/region=us-east-1",
        "failure-domain.beta.kubernetes.io/zone=us-east-1a",
        "kubernetes.io/arch=amd64",
        "kubernetes.io/hostname=template",
        "kubernetes.io/os=linux",
        "node.kubernetes.io/instance-type=m5.large",
        "topology.ebs.csi.aws.com/zone=us-east-1a",
        "topology.kubernetes.io/region=us-east-1",
        "topology.kubernetes.io/zone=us-east-1a",
    ];
    assert_eq!(labels, expected);
    let capacity = moto.node_of("latest").await.capacity;
    assert_eq!(capacity.to_string(), "cpu=4,memory=16Gi,pods=110,nvidia.com/gpu=1");
}

async fn launch_configurations(moto: &Moto) {
    for (name, arch) in [("m6g.large", "arm64"), ("t2.small", "amd64"), ("inf1.xlarge", "amd64")] {
        let call = moto.autoscaling.create_launch_configuration().launch_configuration_name(name);
        call.image_id(IMAGE).instance_type(name).send().await.unwrap();
        moto.group(name, &[]).launch_configuration_name(name).send().await.unwrap();
        let node = moto.node_of(name).await;
        assert_eq!(node.labels.get(keys::ARCH), Some(arch), "{name}");
        assert_eq!(node.capacity.get(keys::NVIDIA_GPU), 0, "{name}");
    }
}

async fn mixed_types_count_as_the_smallest(moto: &Moto) {
    let mut template = LaunchTemplate::builder().launch_template_specification(version("2"));
    for name in ["c5.xlarge", "r5.large", "unheard.of"] {
        template =
            template.overrides(LaunchTemplateOverrides::builder().instance_type(name).build());
    }
    let policy = MixedInstancesPolicy::builder().launch_template(template.build()).build();
    moto.group("mixed", &[]).mixed_instances_policy(policy).send().await.unwrap();
    let node = moto.node_of("mixed").await;
    assert_eq!(node.labels.get(keys::INSTANCE_TYPE), Some("c5.xlarge"));
    assert_eq!(node.capacity.to_string(), "cpu=2,memory=8Gi,pods=110");
}

async fn managed_node_groups(moto: &Moto) {
    const ROLE: &str = "arn:aws:iam::123456789012:role/eks";
    let eks = aws_sdk_eks::Client::new(&moto.config);
    let network = aws_sdk_eks::types::VpcConfigRequest::builder().build();
    let cluster = eks.create_cluster().name("shop").role_arn(ROLE).resources_vpc_config(network);
    cluster.send().await.unwrap();
    let taint = Taint::builder().key("team").value("blue").effect(TaintEffect::NoExecute).build();
    let group = eks.create_nodegroup().cluster_name("shop").nodegroup_name("blue").node_role(ROLE);
    group.subnets("subnet-1").labels("team", "blue").taints(taint).send().await.unwrap();

    let tags = [("eks:cluster-name", "shop"), ("eks:nodegroup-name", "blue")];
    moto.group("managed", &tags).launch_template(version("1")).send().await.unwrap();
    let node = moto.node_of("managed").await;
    assert_eq!(node.labels.get("team"), Some("blue"));
    assert_eq!(node.labels.get("eks.amazonaws.com/nodegroup"), Some("blue"));
    assert_eq!(node.taints[0].to_string(), "team=blue:NoExecute");
}

/// Moto has EC2's own figures. A name may give up to 3% too little memory, and never too much.
async fn names_of_types_agree_with_ec2(moto: &Moto) {
    let listed = aws_sdk_ec2::Client::new(&moto.config).describe_instance_types().send().await;
    let listed = listed.unwrap().instance_types.unwrap();
    let (fake, provider) = Fake::with_web(0).await;
    fake.account().denied.push("DescribeInstanceTypes");
    for info in &listed {
        let name = info.instance_type().unwrap().as_str();
        fake.web().extra = mixed_policy(&[name], "");
        let template = provider.cloud.template(&"web".into()).await.unwrap();
        let Node { capacity, labels, .. } = template.expect(name).node;
        let cpus = info.v_cpu_info().unwrap().default_v_cpus.unwrap();
        let is_arm = info.processor_info().unwrap().supported_architectures()[0]
            .as_str()
            .starts_with("arm64");
        let gpus = info.gpu_info().map(|it| it.gpus()).unwrap_or_default().iter();
        let gpus: i32 =
            gpus.filter(|it| it.manufacturer() == Some("NVIDIA")).flat_map(|it| it.count).sum();
        assert_eq!(
            (
                capacity.cpu / 1000,
                capacity.get(keys::NVIDIA_GPU),
                labels.get(keys::ARCH) == Some("arm64")
            ),
            (cpus.into(), gpus.into(), is_arm),
            "{name}"
        );
        let mib = info.memory_info().unwrap().size_in_mib.unwrap();
        assert!((mib * 97 / 100..=mib).contains(&(capacity.memory >> 20)), "{name}: {capacity}");
    }
    assert!(listed.len() > 1000, "moto lists only {} types", listed.len());
}

async fn notices_come_through_sqs(moto: &Moto) {
    let sqs = aws_sdk_sqs::Client::new(&moto.config);
    let url = sqs.create_queue().queue_name("notices").send().await.unwrap().queue_url;
    moto.group("spot", &[]).launch_template(version("1")).desired_capacity(1).send().await.unwrap();
    let provider = build(&moto.url, with_queue("notices", &["0:5:spot"])).await;
    let id = read(&provider, "spot").await.instances.remove(0).id;
    let warning = spot_warning(id.rsplit('/').next().unwrap()).to_string();
    sqs.send_message().set_queue_url(url).message_body(warning).send().await.unwrap();
    let is_noticed =
        async || Ok(provider.cloud.interruptions().await?.iter().any(|it| it.instance == id));
    wait_until("the notice", is_noticed).await.unwrap();
}
