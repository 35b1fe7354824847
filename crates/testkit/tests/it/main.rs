//! Tests of the harnesses themselves.

mod control_plane;
