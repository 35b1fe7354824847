//! The parts that `bellows ui` and the simulation report share.
//!
//! A page is one file that fetches nothing. It is built with [`html!`], which escapes every value.

pub mod chart;
mod markup;
mod shell;
pub mod table;
pub mod timeline;

pub use markup::{Escaped, Html, Render};
pub use shell::Shell;
