//! Project tasks: tests, audits and the feature matrix.

fn main() {}
