//! Reduces one encoded object to the compact model, and salvages what it can of an unreadable one.

use std::sync::Arc;

use bellows_core::pod::Detail;
use bellows_core::{Kind, Node, Object, Pod, Sym, api};
use prost::Message;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Format, protobuf};

impl Format {
    /// The object and its resource version; `None` if not even its name can be read.
    pub fn object(
        self,
        kind: &'static Kind,
        bytes: &[u8],
        detail: Detail,
    ) -> Option<(Object, String)> {
        let read = match *kind {
            Kind::POD => self.message(bytes).map(|pod: api::Pod| {
                (Object::Pod(Arc::new(Pod::from_api(&pod, detail))), pod.metadata)
            }),
            Kind::NODE => self.message(bytes).map(|node: api::Node| {
                (Object::Node(Arc::new(Node::from_api(&node))), node.metadata)
            }),
            _ => return self.any_object(kind, bytes, detail, None),
        };
        match read {
            Ok((_, metadata)) if metadata.name.is_empty() => None,
            Ok((object, metadata)) => Some((object, metadata.resource_version)),
            Err(why) => self.any_object(kind, bytes, detail, Some(why)),
        }
    }

    /// The resource version of a bookmark.
    pub fn version(self, bytes: &[u8]) -> String {
        self.outline(bytes).metadata.resource_version
    }

    fn message<T: Message + Default + DeserializeOwned>(self, bytes: &[u8]) -> Result<T, String> {
        match self {
            Self::Protobuf => T::decode(bytes).map_err(|error| error.to_string()),
            Self::Json => serde_json::from_slice(bytes).map_err(|error| error.to_string()),
        }
    }

    /// The slow way, through a JSON tree, which keeps more of an object that is partly unreadable.
    fn any_object(
        self,
        kind: &'static Kind,
        bytes: &[u8],
        detail: Detail,
        fault: Option<String>,
    ) -> Option<(Object, String)> {
        let tree = match self {
            Self::Json => serde_json::from_slice(bytes).map_err(|error| error.to_string()),
            Self::Protobuf => Err(fault.unwrap_or_else(|| "JSON was asked for".to_owned())),
        };
        let mut json: Value = match tree {
            Ok(json) => json,
            Err(why) => return self.outline(bytes).unreadable(kind, &why, detail),
        };
        let metadata = json.get_mut("metadata")?.as_object_mut()?;
        metadata.remove("managedFields");
        metadata.get("name")?.as_str().filter(|name| !name.is_empty())?;
        let version = json["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        Some((Object::from_json(kind, json, detail), version))
    }

    fn outline(self, bytes: &[u8]) -> Outline {
        let text = |numbers| protobuf::text(bytes, numbers);
        match self {
            Self::Json => serde_json::from_str(&String::from_utf8_lossy(bytes)).unwrap_or_default(),
            Self::Protobuf => Outline {
                metadata: Identity {
                    name: text(&[1, 1]),
                    namespace: text(&[1, 3]),
                    uid: text(&[1, 5]),
                    resource_version: text(&[1, 6]),
                },
                spec: Whereabouts { node_name: text(&[2, 10]), provider_id: text(&[2, 3]) },
            },
        }
    }
}

/// The least that must be known of an object: which it is, and which machine it concerns.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline {
    metadata: Identity,
    #[serde(deserialize_with = "api::or_default")]
    spec: Whereabouts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    name: String,
    namespace: String,
    uid: String,
    resource_version: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Whereabouts {
    #[serde(rename = "nodeName")]
    node_name: String,
    #[serde(rename = "providerID")]
    provider_id: String,
}

impl Outline {
    fn unreadable(
        self,
        kind: &'static Kind,
        why: &str,
        detail: Detail,
    ) -> Option<(Object, String)> {
        let Identity { name, namespace, uid, resource_version } = self.metadata;
        if name.is_empty() {
            return None;
        }
        tracing::warn!(
            "{} {namespace}/{name} cannot be read, so no node that depends on it is removed: {why}",
            kind.name
        );
        let not_understood = Some(Sym::from(format!("unreadable object: {why}")));
        let metadata = json!({"name": name, "namespace": namespace, "uid": uid});
        let object = match *kind {
            Kind::POD => {
                let json = json!({"metadata": metadata, "spec": {"nodeName": self.spec.node_name}});
                let mut pod = Pod::from_json(&json, detail);
                let mut class = (*pod.class).clone();
                class.not_understood = not_understood;
                pod.class = class.intern();
                Object::Pod(Arc::new(pod))
            }
            Kind::NODE => Object::Node(Arc::new(Node {
                provider_id: self.spec.provider_id.into(),
                not_understood,
                ..Node::from_json(&json!({"metadata": metadata}))
            })),
            // A budget whose selector cannot be read protects every pod of its namespace.
            Kind::BUDGET => Object::from_json(
                kind,
                json!({"metadata": metadata, "spec": {"selector": why}}),
                detail,
            ),
            _ => Object::from_json(kind, json!({"metadata": metadata}), detail),
        };
        Some((object, resource_version))
    }
}
