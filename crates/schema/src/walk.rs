//! Finds the schemas within a schema.

use serde_json::{Map, Value};

use crate::ARGS_BY_NAME;

pub type Object = Map<String, Value>;

/// The keywords whose values map names to schemas.
pub const NAMED_SCHEMAS: [&str; 2] = ["properties", ARGS_BY_NAME];

pub fn children(schema: &mut Object) -> Vec<&mut Value> {
    let mut children = Vec::new();
    for (keyword, value) in schema {
        if ["items", "additionalProperties"].contains(&keyword.as_str()) {
            children.push(value);
        } else if NAMED_SCHEMAS.contains(&keyword.as_str()) {
            children.extend(value.as_object_mut().into_iter().flat_map(Map::values_mut));
        }
    }
    children
}

/// Removes a keyword, and returns the items of its list.
pub fn take_list(schema: &mut Object, keyword: &str) -> Vec<Value> {
    match schema.remove(keyword) {
        Some(Value::Array(items)) => items,
        other => other.into_iter().collect(),
    }
}
