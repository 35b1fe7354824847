//! Metadata, selectors and scalar types that all objects share.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub type StringMap = BTreeMap<String, String>;
pub type ResourceList = BTreeMap<String, Quantity>;

messages! {
    struct ObjectMeta {
        name: String = [string, tag = 1],
        namespace: String = [string, tag = 3],
        uid: String = [string, tag = 5],
        resource_version: String = [string, tag = 6],
        creation_timestamp: Option<Time> = [message, optional, tag = 8],
        deletion_timestamp: Option<Time> = [message, optional, tag = 9],
        labels: StringMap = [btree_map = "string, string", tag = 11],
        annotations: StringMap = [btree_map = "string, string", tag = 12],
        owner_references: Vec<OwnerReference> = [message, repeated, tag = 13],
    }

    struct OwnerReference {
        kind: String = [string, tag = 1],
        name: String = [string, tag = 3],
        uid: String = [string, tag = 4],
        api_version: String = [string, tag = 5],
        controller: bool = [bool, tag = 6],
    }

    struct LabelSelector {
        match_labels: StringMap = [btree_map = "string, string", tag = 1],
        match_expressions: Vec<SelectorRequirement> = [message, repeated, tag = 2],
    }

    struct SelectorRequirement {
        key: String = [string, tag = 1],
        operator: String = [string, tag = 2],
        values: Vec<String> = [string, repeated, tag = 3],
    }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Quantity {
    #[prost(string, tag = 1)]
    pub text: String,
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text,
            serde_json::Value::Null => "0".to_owned(),
            other => other.to_string(),
        };
        Ok(Self { text })
    }
}

/// Kubernetes keeps whole seconds. Protobuf writes an unset time as an empty message, and JSON as null.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Time {
    #[prost(int64, tag = 1)]
    pub seconds: i64,
}

impl Time {
    pub fn instant(time: Option<Self>) -> Option<crate::Time> {
        time.filter(|time| time.seconds != 0).map(|time| crate::Time::from_seconds(time.seconds))
    }
}

impl From<crate::Time> for Time {
    fn from(time: crate::Time) -> Self {
        Self { seconds: time.seconds() }
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        crate::Time::from_seconds(self.seconds).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::Time::deserialize(deserializer).map(Self::from)
    }
}
