//! The Cluster API provider: each annotated MachineDeployment, MachineSet or MachinePool is a node group.

mod access;
mod api;
mod cloud;
mod config;
mod drift;
mod group;
mod holds;
mod interruption;
mod machine;
mod object;
mod resize;
mod rollout;
mod template;

use std::sync::Arc;

use async_trait::async_trait;
use bellows_cluster::{ConnectError, Connection};
use bellows_core::provider::{
    FlagKind, Provider, ProviderError, ProviderFactory, ProviderFlag, ProviderSettings,
};

use crate::api::Management;
use crate::cloud::ClusterApi;
use crate::config::Config;

const AUTHORITATIVE: &str = "clusterapi-cloud-config-authoritative";

/// Makes the provider that `--cloud-provider=clusterapi` selects.
#[derive(Debug, Clone, Copy)]
pub struct Factory;

#[async_trait]
impl ProviderFactory for Factory {
    fn name(&self) -> &'static str {
        "clusterapi"
    }

    fn flags(&self) -> &'static [ProviderFlag] {
        const FLAGS: &[ProviderFlag] = &[ProviderFlag::new(
            AUTHORITATIVE,
            FlagKind::Bool,
            "false",
            "Without --cloud-config, manage the pod's own cluster and not --kubeconfig's",
        )];
        FLAGS
    }

    fn check(&self, settings: &ProviderSettings) -> Result<(), ProviderError> {
        Config::read(settings)?;
        connection(settings).check().map_err(|error| unusable(settings, error))
    }

    async fn build(&self, settings: &ProviderSettings) -> Result<Provider, ProviderError> {
        let config = Config::read(settings)?;
        if !settings.groups.is_empty() {
            tracing::warn!("--nodes has no effect on Cluster API: annotations give the limits");
        }
        let client = connection(settings).client().map_err(|error| unusable(settings, error))?;
        let cloud = Arc::new(ClusterApi::new(Management::new(client), config));
        Ok(Provider {
            instance_key: machine::key,
            interruption_of: interruption::of,
            ..Provider::new(cloud, &settings.balancing)
        })
    }
}

fn connection(settings: &ProviderSettings) -> Connection {
    let own = Connection { user_agent: settings.user_agent.clone(), ..Connection::default() };
    if settings.cloud_config.is_some() || settings.is_set(AUTHORITATIVE) {
        return Connection { kubeconfig: settings.cloud_config.clone(), ..own };
    }
    Connection {
        kubeconfig: settings.kubeconfig.clone(),
        more_kubeconfigs: settings.more_kubeconfigs.clone(),
        context: settings.context.clone(),
        ..own
    }
}

fn unusable(settings: &ProviderSettings, error: ConnectError) -> ProviderError {
    ProviderError::config(match error {
        ConnectError::Kubeconfig { path, cause } if settings.cloud_config.is_some() => format!(
            "--cloud-config={}: {cause}; give the management cluster's kubeconfig",
            path.display()
        ),
        ConnectError::NotInCluster(cause) => format!(
            "found no service account ({cause}); give the management cluster's kubeconfig in \
             --cloud-config"
        ),
        error => format!("the management cluster: {error}"),
    })
}
