//! The shape of a policy file.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::args::Fault;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(description = "A descheduler policy.", extend("required" = ["apiVersion", "kind"]))]
pub(super) struct File {
    pub api_version: String,
    pub kind: String,
    pub node_selector: super::selector::TextSelector,
    pub max_no_of_pods_to_evict_per_node: Option<usize>,
    pub max_no_of_pods_to_evict_per_namespace: Option<usize>,
    pub max_no_of_pods_to_evict_total: Option<usize>,
    pub grace_period_seconds: Option<u32>,
    pub eviction_failure_event_notification: bool,
    pub metrics_providers: Vec<MetricsProvider>,
    pub metrics_collector: MetricsCollector,
    /// Read one by one, so that an error can name its profile.
    #[schemars(with = "Vec<Profile>", description = "Sets of plugins, run in order.")]
    pub profiles: Vec<Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct MetricsCollector {
    pub enabled: bool,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct MetricsProvider {
    pub source: MetricsSource,
    pub prometheus: Option<PrometheusProvider>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(transform = bellows_schema::open)]
pub(crate) enum MetricsSource {
    KubernetesMetrics,
    Prometheus,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PrometheusProvider {
    pub url: String,
    pub auth_token: Option<AuthToken>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct AuthToken {
    pub secret_reference: SecretReference,
}

/// A Secret that holds a token under the key `prometheusAuthToken`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct SecretReference {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Profile {
    pub name: String,
    pub node_selector: super::selector::TextSelector,
    pub plugin_config: Vec<PluginConfig>,
    pub plugins: Points,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct PluginConfig {
    pub name: String,
    #[serde(default)]
    pub args: Map<String, Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Points {
    pub deschedule: PluginSet,
    pub balance: PluginSet,
    pub filter: PluginSet,
    #[serde(alias = "preEvictionFilter")]
    pub preevictionfilter: PluginSet,
    pub presort: PluginSet,
    pub sort: PluginSet,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct PluginSet {
    pub enabled: Vec<String>,
    pub disabled: Vec<String>,
}

pub(super) fn read_yaml(text: &str) -> Result<Value, Fault> {
    let mut value = serde_saphyr::from_str(text)
        .map_err(|error: serde_saphyr::Error| Fault::new("", format!("not YAML: {error}")))?;
    drop_nulls(&mut value);
    Ok(value)
}

/// To Kubernetes, a null field is an absent one.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Reads an object, with a remark on each field that it does not have.
pub(super) fn read<T: for<'de> Deserialize<'de>>(
    value: Value,
    remarks: &mut Vec<Fault>,
) -> Result<T, Fault> {
    let mut unknown = |path: serde_ignored::Path<'_>| {
        remarks.push(Fault::new(path.to_string().replace(".?", ""), "unknown field, ignored"));
    };
    Ok(serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut unknown))?)
}
