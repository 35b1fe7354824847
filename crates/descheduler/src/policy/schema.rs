//! A policy's schema. That of a plugin's args is learned by watching the plugin read them.

use std::borrow::Cow;

use bellows_schema::ARGS_BY_NAME;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::args::Args;
use super::file::{File, PluginConfig};
use super::{KIND, Policy};
use crate::evictor::{self, Evictor};
use crate::index::Indexes;
use crate::plugins::REGISTRY;

/// Fields, each with the way to describe its type.
pub(super) type Notes = Vec<(&'static str, fn(&mut SchemaGenerator) -> Schema)>;

impl JsonSchema for Policy {
    fn schema_name() -> Cow<'static, str> {
        KIND.into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let policy = File::json_schema(generator);
        let mut by_name = Map::new();
        by_name.extend([define_args(generator, evictor::NAME, |args| drop(Evictor::read(args)))]);
        for (name, _, read) in REGISTRY {
            // A plugin takes all of its fields before it finds that some must not be empty.
            by_name.extend([define_args(generator, name, |args| drop(read(args)))]);
        }
        generator.definitions_mut()[&*PluginConfig::schema_name()][ARGS_BY_NAME] = by_name.into();
        policy
    }
}

/// Returns the plugin's name, and a reference to the new definition.
fn define_args(
    generator: &mut SchemaGenerator,
    plugin: &str,
    read: impl FnOnce(Args<'_>),
) -> (String, Value) {
    let mut notes = Notes::new();
    read(Args::noting(&mut notes, &mut Indexes::default()));
    let fields =
        notes.into_iter().map(|(field, describe)| (field.to_owned(), describe(generator).into()));
    let schema = json!({"type": "object", "properties": Map::from_iter(fields)});
    let name = format!("{plugin}Args");
    let reference = json!({"$ref": format!("#/$defs/{name}")});
    generator.definitions_mut().insert(name, schema);
    (plugin.to_owned(), reference)
}
