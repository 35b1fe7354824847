//! Node groups of fake nodes, for tests and demonstrations.
