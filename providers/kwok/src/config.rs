//! The contents of the two ConfigMaps.

use bellows_core::api::or_default;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    pub read_nodes_from: Source,
    nodegroups: Grouping,
    #[serde(default, deserialize_with = "or_default")]
    pub nodes: NodeSettings,
    #[serde(default, deserialize_with = "or_default")]
    pub configmap: TemplatesMap,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    ConfigMap,
    Cluster,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Grouping {
    from_node_label_key: String,
    #[serde(alias = "fromNodeAnnotationKey", alias = "fromNodeLabelAnnotation")]
    from_node_annotation: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSettings {
    pub skip_taint: bool,
    #[serde(deserialize_with = "or_default")]
    pub gpu_config: GpuSettings,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GpuSettings {
    pub gpu_label_key: String,
}

#[derive(Default, Deserialize)]
pub struct TemplatesMap {
    pub name: Option<String>,
}

impl Config {
    pub fn parse(text: &str) -> Result<Self, String> {
        let config: Self = serde_saphyr::from_str(text).map_err(|error| error.to_string())?;
        let Grouping { from_node_label_key, from_node_annotation } = &config.nodegroups;
        if from_node_label_key.is_empty() == from_node_annotation.is_empty() {
            return Err("nodegroups needs one of fromNodeLabelKey and fromNodeAnnotation".into());
        }
        Ok(config)
    }

    /// The value by which a sample node is grouped, if it has one.
    pub fn grouping_value<'a>(&self, sample: &'a Node) -> Option<&'a String> {
        let label = sample.labels().get(&self.nodegroups.from_node_label_key);
        let annotation = sample.annotations().get(&self.nodegroups.from_node_annotation);
        label.or(annotation).filter(|value| !value.is_empty())
    }
}

/// Reads YAML or JSON documents, each a Node or a list of them.
pub fn parse_samples(text: &str) -> Result<Vec<Node>, String> {
    let documents: Vec<Value> =
        serde_saphyr::from_multiple(text).map_err(|error| error.to_string())?;
    let objects = documents.iter().flat_map(|document| match &document["items"] {
        Value::Array(items) => items.as_slice(),
        _ => std::slice::from_ref(document),
    });
    objects.map(|object| Node::deserialize(object).map_err(|error| error.to_string())).collect()
}
