//! The languages in which a schema is published.

use serde_json::{Value, json};

use crate::walk::{Object, children, take_list};
use crate::{ALSO, ARGS_BY_NAME, Format, Role};

const QUOTED_NUMBER: &str = r"^[-+]?[0-9.]+([eE][-+]?[0-9]+)?$";
const QUOTED_BOOLEAN: &str = "^(true|True|TRUE|false|False|FALSE)$";

/// A schema language. OpenAPI is for generating clients, so it gives a field one type where it
/// can. JSON Schema is for checking files, so it has the other spellings that readers accept.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dialect {
    /// OpenAPI 2.0.
    #[default]
    OpenApi2,
    /// OpenAPI 3.0.
    OpenApi3,
    /// JSON Schema, draft 7, which editors know best.
    JsonSchema,
}

impl Dialect {
    fn pointer(self, definition: &str) -> String {
        let folder = if self == Self::OpenApi3 { "components/schemas" } else { "definitions" };
        format!("#/{folder}/{definition}")
    }

    pub(crate) fn document(self, formats: &[Format], definitions: Object) -> Value {
        let info = json!({"title": "Bellows", "version": "v1"});
        let root = |format: &Format| json!({"$ref": self.pointer(&format.qualify(format.kind))});
        match self {
            Self::OpenApi2 => {
                json!({"swagger": "2.0", "info": info, "paths": {}, "definitions": definitions})
            }
            Self::OpenApi3 => {
                let components = json!({"schemas": definitions});
                json!({"openapi": "3.0.3", "info": info, "paths": {}, "components": components})
            }
            Self::JsonSchema => {
                let rules = match formats {
                    [only] => vec![root(only)],
                    _ => formats.iter().map(|it| when("kind", it.kind, root(it))).collect(),
                };
                json!({
                    "$schema": "http://json-schema.org/draft-07/schema#",
                    "required": ["kind"], "allOf": rules, "definitions": definitions,
                })
            }
        }
    }

    pub(crate) fn translate(self, schema: &mut Value, role: Role) {
        let Value::Object(schema) = schema else { return };
        children(schema).into_iter().for_each(|child| self.translate(child, role));
        if let Some(Value::String(target)) = schema.remove("$ref") {
            let target = json!(self.pointer(&target));
            // The newer dialects ignore what stands beside a `$ref`.
            if self == Self::OpenApi2 || schema.is_empty() {
                schema.insert("$ref".to_owned(), target);
            } else {
                schema.insert("allOf".to_owned(), json!([{"$ref": target}]));
            }
        }
        let format = schema.remove("format");
        let other_spellings = schema.remove(ALSO);
        if self == Self::JsonSchema {
            widen(schema, role);
            return other_spellings.into_iter().for_each(|other| allow(schema, other));
        }
        let format = format.as_ref().and_then(Value::as_str).map(|format| match format {
            "int8" | "uint8" | "int16" | "uint16" => "int32",
            "int" | "uint" | "uint32" | "uint64" => "int64",
            known => known,
        });
        schema.extend(format.map(|format| ("format".to_owned(), json!(format))));
        if schema.get("type").is_some_and(Value::is_array) {
            let shapes = take_list(schema, "type").into_iter().map(|it| json!({"type": it}));
            let keyword = if self == Self::OpenApi2 { "x-anyOf" } else { "anyOf" };
            schema.insert(keyword.to_owned(), shapes.collect());
        }
    }
}

/// The rule that `then` holds for an object whose `field` has this value.
fn when(field: &str, value: &str, then: Value) -> Value {
    json!({"if": {"required": [field], "properties": {field: {"const": value}}}, "then": then})
}

fn widen(schema: &mut Object, role: Role) {
    if let Some(Value::Object(by_name)) = schema.remove(ARGS_BY_NAME) {
        let rules = by_name.into_iter().map(|(name, mut args)| {
            allow_null(&mut args);
            when("name", &name, json!({"properties": {"args": args}}))
        });
        schema.insert("allOf".to_owned(), rules.collect());
    }
    if role == Role::Output {
        return;
    }
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        let optional = fields.iter_mut().filter(|(name, _)| !required.contains(&json!(name)));
        optional.for_each(|(_, field)| allow_null(field));
    }
    if role == Role::LenientInput {
        let (types, pattern) = match schema.get("type").and_then(Value::as_str) {
            Some(own @ ("integer" | "number")) => (json!([own, "string"]), Some(QUOTED_NUMBER)),
            Some("boolean") => (json!(["boolean", "string"]), Some(QUOTED_BOOLEAN)),
            Some("string") => (json!(["string", "number", "boolean"]), None),
            _ => return,
        };
        schema.insert("type".to_owned(), types);
        schema.extend(pattern.map(|pattern| ("pattern".to_owned(), json!(pattern))));
    }
}

/// Makes it a choice between what it says and `other`. Editors look for the description outside.
fn allow(schema: &mut Object, other: Value) {
    let description = schema.remove_entry("description");
    let usual = std::mem::replace(schema, description.into_iter().collect());
    schema.insert("anyOf".to_owned(), json!([usual, other]));
}

/// In YAML, a key with nothing after it is null, and readers take that for an absent field.
fn allow_null(field: &mut Value) {
    let Value::Object(field) = field else { return };
    let (mut types, mut shapes) = (take_list(field, "type"), take_list(field, "allOf"));
    shapes.extend(take_list(field, "anyOf"));
    shapes.extend(field.remove("$ref").map(|target| json!({"$ref": target})));
    if !types.is_empty() {
        types.push(json!("null"));
        field.insert("type".to_owned(), types.into());
    }
    if !shapes.is_empty() {
        shapes.push(json!({"type": "null"}));
        field.insert("anyOf".to_owned(), shapes.into());
    }
}
