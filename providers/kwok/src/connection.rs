//! The connection to the API server, which is this provider's cloud.

use std::path::Path;
use std::time::Duration;

use bellows_core::provider::{ProviderError, ProviderSettings};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

const TIMEOUT: Duration = Duration::from_secs(30);

/// The kubeconfig to use. `None` means the pod's own service account.
pub fn kubeconfig(settings: &ProviderSettings) -> Result<Option<Kubeconfig>, ProviderError> {
    let env = &settings.env;
    let paths = match (&settings.kubeconfig, env.get("KWOK_PROVIDER_MODE"), env.get("KUBECONFIG")) {
        (Some(path), ..) => [path].into_iter().chain(&settings.more_kubeconfigs).cloned().collect(),
        (None, Some("local"), Some(list)) => std::env::split_paths(list).collect(),
        (None, Some("local"), None) => {
            vec![Path::new(env.get("HOME").unwrap_or_default()).join(".kube/config")]
        }
        _ => return Ok(None),
    };
    let chosen = Kubeconfig { current_context: settings.context.clone(), ..Kubeconfig::default() };
    let merged = paths.iter().try_fold(chosen, |mut merged, path| {
        merged.current_context.take_if(|name| name.is_empty());
        // The parser's own message may quote the file, and so a token.
        Kubeconfig::read_from(path).and_then(|next| merged.merge(next)).map_err(|_| {
            ProviderError::config(format!("kwok: {} is not a readable kubeconfig", path.display()))
        })
    });
    merged.map(Some)
}

/// A client whose default namespace is the one that holds the ConfigMaps.
pub async fn client(settings: &ProviderSettings) -> Result<Client, ProviderError> {
    let mut config = match kubeconfig(settings)? {
        Some(file) => {
            let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
            let mut config = config.map_err(unusable)?;
            config.default_namespace.clone_from(&settings.namespace);
            config
        }
        None => Config::incluster().map_err(unusable)?,
    };
    if let Some(namespace) = settings.env.get("POD_NAMESPACE") {
        config.default_namespace = namespace.to_owned();
    }
    config.read_timeout = Some(TIMEOUT);
    config.write_timeout = Some(TIMEOUT);
    // A repeated write would hide whether the first one was applied.
    config.default_retry = false;
    Client::try_from(config).map_err(unusable)
}

fn unusable(error: impl std::error::Error) -> ProviderError {
    ProviderError::config(format!("kwok cannot use the cluster: {error}; check --kubeconfig"))
}
