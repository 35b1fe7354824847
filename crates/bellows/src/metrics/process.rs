//! The `process_*` metrics, which exist only on Linux.

use prometheus::{Result, TextEncoder};

/// The library keeps them in its default registry, in which nothing else is registered.
pub fn render() -> Result<String> {
    TextEncoder.encode_to_string(&prometheus::gather())
}
