//! Turns a picture of the cluster into a [`Plan`].

mod plan;
mod settings;

pub use plan::*;
pub use settings::*;
