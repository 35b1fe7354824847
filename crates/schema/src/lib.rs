//! Publishes the schemas of Rust types as OpenAPI and JSON Schema.
//!
//! A client that was generated from a published schema must survive later releases. So a schema
//! lists no value in `enum` that may gain company, forbids no field, and hides what is in alpha.
//!
//! ```
//! use bellows_schema::{Dialect, Format, Gates, Role};
//!
//! #[derive(schemars::JsonSchema)]
//! #[schemars(transform = bellows_schema::open)]
//! enum Fuel {
//!     Coal,
//!     #[schemars(extend("x-alpha-gate" = "Fusion"))]
//!     Deuterium,
//! }
//!
//! let format = Format::of::<Fuel>("forge", "Fuel", Role::Input);
//! let document = bellows_schema::publish(&[format], Dialect::OpenApi2, &Gates::default())?;
//! let fuel = &document["definitions"]["forge.Fuel"];
//! assert_eq!(fuel["x-extensible-enum"], serde_json::json!(["Coal"]));
//! # Ok::<(), bellows_schema::Error>(())
//! ```
//!
//! To change a format, mark each enum [`open`] or [`closed`], and list any new alpha gate in the
//! binary's `commands/schema.rs`. Then run its tests with `BELLOWS_UPDATE_SCHEMAS=1`.

mod definitions;
mod dialect;
mod enums;
mod walk;

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Value;

pub use dialect::Dialect;
pub use enums::{closed, open};

/// The key of a map from values of the field `name` to the schema that the field `args` then has.
pub const ARGS_BY_NAME: &str = "x-args-by-name";
/// The key of a second schema, of other spellings that readers accept. Only JSON Schema has them.
pub const ALSO: &str = "x-also";
/// The key that marks a field or a variant as added by the alpha gate that it names.
const ALPHA_GATE: &str = "x-alpha-gate";

/// A kind of document.
#[derive(Debug, Clone, Copy)]
pub struct Format {
    /// What users call it. The names of its definitions begin with this.
    pub name: &'static str,
    kind: &'static str,
    role: Role,
    describe: fn(&mut SchemaGenerator) -> Schema,
}

impl Format {
    /// The format of a `T`, whose documents have this `kind`.
    pub const fn of<T: JsonSchema>(name: &'static str, kind: &'static str, role: Role) -> Self {
        Self { name, kind, role, describe: T::json_schema }
    }

    fn qualify(&self, definition: &str) -> String {
        format!("{}.{definition}", self.name)
    }
}

/// Who writes a format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Users do.
    Input,
    /// Users do, and it makes no difference whether they quote a scalar.
    LenientInput,
    /// Bellows does.
    Output,
}

/// What to publish beyond the stable schema.
#[derive(Debug, Clone, Default)]
pub struct Gates {
    /// Whether closed enums list their values in `enum`.
    pub enums: bool,
    /// The alpha gates that are on.
    pub alpha: Vec<&'static str>,
}

impl Gates {
    fn hide(&self, schema: &Value) -> bool {
        schema[ALPHA_GATE].as_str().is_some_and(|gate| !self.alpha.contains(&gate))
    }
}

/// A type cannot be published as it is declared.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Nothing says whether the enum may grow.
    #[error("{0} is an enum: mark it with #[schemars(transform = bellows_schema::open)] or closed")]
    UnmarkedEnum(String),
    /// OpenAPI v2 cannot say "one of".
    #[error("{0} has several shapes, which OpenAPI v2 cannot describe: use optional fields")]
    SeveralShapes(String),
}

/// For `#[schemars(with = "TextOrNumber")]`: a value such as `3` or `10%`.
pub struct TextOrNumber;

impl JsonSchema for TextOrNumber {
    fn schema_name() -> Cow<'static, str> {
        "TextOrNumber".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number"]})
    }
}

/// One document that describes all of these formats.
pub fn publish(formats: &[Format], dialect: Dialect, gates: &Gates) -> Result<Value, Error> {
    let mut all = serde_json::Map::new();
    for format in formats {
        for (name, mut schema) in definitions::of(format, gates)? {
            dialect.translate(&mut schema, format.role);
            all.insert(name, schema);
        }
    }
    Ok(dialect.document(formats, all))
}
