//! The expander's messages.
//!
//! Its protocol once carried nodes and pods as messages, and now carries them as bytes under other
//! field numbers. The encoding is the same, so both are sent, and a server skips what it does not know.

use std::collections::BTreeMap;

use bellows_core::{Operator, Pod, Sym, api};
use bellows_planner::ExpanderOption;
use prost::Message;
use prost::bytes::Bytes;

#[derive(Clone, PartialEq, Message)]
pub struct Request {
    #[prost(message, repeated, tag = 1)]
    pub options: Vec<Offer>,
    #[prost(btree_map = "string, bytes", tag = 2)]
    pub older_nodes: BTreeMap<String, Vec<u8>>,
    #[prost(btree_map = "string, bytes", tag = 3)]
    pub nodes: BTreeMap<String, Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Offer {
    #[prost(string, tag = 1)]
    pub group: String,
    #[prost(int32, tag = 2)]
    pub node_count: i32,
    #[prost(bytes = "bytes", repeated, tag = 4)]
    pub older_pods: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 5)]
    pub pods: Vec<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Reply {
    #[prost(message, repeated, tag = 1)]
    pub options: Vec<Choice>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Choice {
    #[prost(string, tag = 1)]
    pub group: String,
}

impl Request {
    pub fn of(options: &[ExpanderOption]) -> Self {
        let node =
            |it: &ExpanderOption| (it.group.to_string(), it.template.to_api().encode_to_vec());
        let nodes: BTreeMap<_, _> = options.iter().map(node).collect();
        let offer = |option: &ExpanderOption| {
            let pods = option.pods.iter().map(|pod| outline(pod).encode_to_vec().into());
            let pods: Vec<Bytes> = pods.collect();
            Offer {
                group: option.group.to_string(),
                node_count: option.node_count.try_into().unwrap_or(i32::MAX),
                older_pods: pods.clone(),
                pods,
            }
        };
        Self { options: options.iter().map(offer).collect(), older_nodes: nodes.clone(), nodes }
    }
}

/// What the compact model still knows of a pod. Its containers have become one.
fn outline(pod: &Pod) -> api::Pod {
    let class = &pod.class;
    let text = |value: &Option<Sym>| value.as_deref().unwrap_or_default().to_owned();
    let owners = class.owners.iter().map(|owner| api::OwnerReference {
        api_version: owner.api_version.to_string(),
        kind: owner.kind.to_string(),
        name: owner.name.to_string(),
        controller: owner.controller,
        ..Default::default()
    });
    let tolerations = class.placement.tolerations.iter().map(|toleration| api::Toleration {
        key: text(&toleration.key),
        operator: if toleration.value.is_some() { "Equal" } else { "Exists" }.to_owned(),
        value: text(&toleration.value),
        effect: toleration.effect.as_ref().map_or("", |effect| effect.name()).to_owned(),
    });
    let selector = class.placement.node_selector.requirements().iter();
    let selector = selector
        .filter(|it| it.operator == Operator::In)
        .filter_map(|it| Some((it.key.to_string(), it.values.first()?.to_string())));
    let mut container = api::Container { name: "pod".to_owned(), ..Default::default() };
    container.resources.requests = class.requests.to_api();
    container.resources.requests.remove("pods");
    api::Pod {
        metadata: api::ObjectMeta {
            name: pod.name.to_string(),
            namespace: class.namespace.to_string(),
            uid: pod.uid.to_string(),
            creation_timestamp: Some(pod.created.into()),
            labels: class.labels.to_api(),
            annotations: class.annotations.to_api(),
            owner_references: owners.collect(),
            ..Default::default()
        },
        spec: api::PodSpec {
            containers: vec![container],
            node_selector: selector.collect(),
            tolerations: tolerations.collect(),
            scheduler_name: class.scheduler_name.to_string(),
            priority: class.priority,
            ..Default::default()
        },
        ..Default::default()
    }
}
