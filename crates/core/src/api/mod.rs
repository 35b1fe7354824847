//! The fields of Kubernetes objects that Bellows reads, and no others.
//!
//! Each message is declared once and reads and writes both JSON and Kubernetes' protobuf, so the
//! two cannot drift apart. Enums stay strings, and unknown fields and nulls are passed over, so an
//! object from a newer cluster still reads. Environment values and commands have no field here.

#![allow(missing_docs, reason = "names and meanings are those of the Kubernetes API reference")]

use serde::{Deserialize, Deserializer};

/// Declares messages. Each field is followed by its protobuf type and number.
macro_rules! messages {
    ($(struct $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty = [$($protobuf:tt)*],)* })*) => {$(
        #[derive(Clone, PartialEq, prost::Message, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {$(
            $(#[$attribute])*
            #[prost($($protobuf)*)]
            #[serde(deserialize_with = "crate::api::or_default", skip_serializing_if = "crate::api::is_default")]
            pub $field: $type,
        )*}
    )*};
}

mod meta;
mod node;
mod placement;
mod pod;
mod volume;

pub use meta::*;
pub use node::*;
pub use placement::*;
pub use pod::*;
pub use volume::*;

/// Reads `null` as the type's default, as Go does: `#[serde(deserialize_with = "or_default")]`.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
