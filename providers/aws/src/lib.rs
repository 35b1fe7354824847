//! The AWS provider: each Auto Scaling group is a node group.

mod access;
mod activity;
mod background;
mod cache;
mod cloud;
mod config;
mod drift;
mod eks;
mod group;
mod images;
mod imds;
mod instance_types;
mod interruptions;
mod launch;
mod machine;
mod prices;
mod requirements;
mod resize;
mod sdk;
mod shared_config;
mod tags;
mod template;
mod trust;
mod type_names;

use std::sync::Arc;

use async_trait::async_trait;
use bellows_core::provider::{
    FlagKind, GenericComparator, Provider, ProviderError, ProviderFactory, ProviderFlag,
    ProviderSettings,
};

use crate::cloud::Aws;
use crate::config::Config;
use crate::sdk::Sdk;
use crate::template::{DeclaredResources, EBS_ZONE};

/// Labels that differ between groups that are otherwise alike.
const IGNORED_LABELS: [&str; 7] = [
    "alpha.eksctl.io/instance-id",
    "alpha.eksctl.io/nodegroup-name",
    eks::NODEGROUP_LABEL,
    "k8s.amazonaws.com/eniConfig",
    "lifecycle",
    EBS_ZONE,
    "topology.k8s.aws/zone-id",
];

static FLAGS: [ProviderFlag; 2] = [
    ProviderFlag::new(
        config::QUEUE_FLAG,
        FlagKind::Text,
        "",
        "The name or URL of an SQS queue of EventBridge events. Nodes that AWS is about to take away are drained",
    ),
    ProviderFlag {
        name: "aws-use-static-instance-list",
        kind: FlagKind::Bool,
        default: "false",
        help: "Where ec2:DescribeInstanceTypes fails, sizes are always taken from a built-in list",
        implemented: false,
    },
];

/// Makes the provider that `--cloud-provider=aws` selects.
#[derive(Debug, Clone, Copy)]
pub struct Factory;

#[async_trait]
impl ProviderFactory for Factory {
    fn name(&self) -> &'static str {
        "aws"
    }

    fn flags(&self) -> &'static [ProviderFlag] {
        &FLAGS
    }

    fn check(&self, settings: &ProviderSettings) -> Result<(), ProviderError> {
        Config::read(settings).map(drop)
    }

    async fn build(&self, settings: &ProviderSettings) -> Result<Provider, ProviderError> {
        let config = Config::read(settings)?;
        if config.selection.is_empty() {
            tracing::warn!(
                "no Auto Scaling group is selected, so nothing will scale: give --nodes or --node-group-auto-discovery"
            );
        }
        let sdk = Sdk::new(&config, &settings.env).await?;
        let cloud = Arc::new(Aws::new(sdk, config.selection, config.queue));
        Ok(Provider {
            comparator: Arc::new(GenericComparator::new(&settings.balancing, &IGNORED_LABELS)),
            template_processors: vec![Arc::new(DeclaredResources)],
            interruption_of: interruptions::on_node,
            ..Provider::new(cloud, &settings.balancing)
        })
    }
}
