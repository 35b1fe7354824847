//! An in-memory cluster and cloud that drive the real controller.
