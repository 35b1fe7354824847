//! Phrases that the documents about money share.

/// The month that clouds quote their prices for.
pub(crate) const HOURS_IN_A_MONTH: f64 = 730.0;

/// `1 node`, `2 nodes`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
