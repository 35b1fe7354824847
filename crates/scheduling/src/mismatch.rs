//! A refusal, with how far the node is from what the pod needs.

use bellows_core::{Requirement, Sym};

use crate::Refusal;

/// One thing that keeps a pod off a node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mismatch {
    /// What the filter says.
    pub refusal: Refusal,
    /// What the node lacks, if that can be named.
    pub gap: Option<Gap>,
}

/// What a node lacks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Gap {
    /// It has too little of a resource free.
    Amount {
        /// The resource's name.
        resource: Sym,
        /// What the pod asks for.
        needed: i64,
        /// What is free, which is less.
        free: i64,
    },
    /// One of its labels, or its `metadata.name`, does not match.
    Label {
        /// What the label must be.
        required: Requirement,
        /// What it is.
        found: Option<Sym>,
    },
}

impl Mismatch {
    /// How far the node is from passing, between 1 and 2. A node that lacks a small share of a
    /// request is nearer than one with a wrong label or a taint, and one that lacks it all is further.
    pub fn distance(&self) -> f64 {
        match self.gap {
            Some(Gap::Amount { needed, free, .. }) => 1.0 + (needed - free) as f64 / needed as f64,
            _ => 1.5,
        }
    }
}
