//! Test harnesses: a real control plane and the provider conformance suite.
