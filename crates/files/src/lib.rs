//! Reads YAML and JSON files as people save them.
//!
//! Text is decoded from UTF-8 or UTF-16, parsed into a tree that remembers its lines, and only then
//! given types. So `3` and `"3"` are the same to a number and to a string, and every error can name
//! its line and field. The path `-` is standard input.
//!
//! In Bellows' own documents an unknown field is an error. In other programs' files it is passed
//! over, unless it is one letter away from a missing field that Bellows reads. A repeated key is an
//! error, except in the cloud configs of AWS, Azure and GCE, where the last one wins. Quotes do
//! make a string in the attributes of devices.

mod builder;
mod chunks;
mod devices;
mod document;
mod error;
pub mod ini;
mod json;
mod limits;
mod objects;
mod text;
mod tree;
mod typed;
mod yaml;

pub use devices::{Devices, GroupDevices};
pub use document::Document;
pub use error::{Error, did_you_mean, is_unprintable, printable};
pub use objects::{Reading, parse_objects, read_objects, read_objects_with_progress};
pub use text::{decode_text, read_named_file, read_text};
pub use tree::{Node, Value};
