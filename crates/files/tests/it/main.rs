//! Files as people save them.

mod documents;
mod objects;
