//! Holds no code. Its manifest turns on the features of shared crates that any one cloud SDK would.
//!
//! Cargo builds a crate again whenever the features of one of its dependencies change. With them
//! aligned, each SDK is compiled once for all combinations of providers.
