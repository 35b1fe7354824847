//! What is refused as too much.

/// A stream of objects. 150,000 pods of 20 KiB each come to 2.9 GiB.
pub const STREAM_BYTES: u64 = 8 << 30;
/// A file that is read whole.
pub const TEXT_BYTES: u64 = 16 << 20;
/// One document or item of a List, with its aliases expanded.
pub const OBJECT_BYTES: u64 = 32 << 20;
/// Lists and maps within each other.
pub const DEPTH: usize = 100;
/// Aliases may stand for this many times what is written out, and [`ALIAS_BYTES`] more.
pub const ALIAS_RATIO: u64 = 100;
/// See [`ALIAS_RATIO`].
pub const ALIAS_BYTES: u64 = 1 << 20;

pub fn too_large(bytes: u64) -> String {
    let size = if bytes >> 30 > 0 {
        format!("{} GiB", bytes >> 30)
    } else {
        format!("{} MiB", bytes >> 20)
    };
    format!("is larger than the limit of {size}")
}
