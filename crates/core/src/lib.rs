//! The cluster model and the extension traits of Bellows.
