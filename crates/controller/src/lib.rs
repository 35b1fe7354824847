//! The control loop and the drains.
