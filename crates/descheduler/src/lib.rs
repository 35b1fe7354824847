//! Descheduler policies and plugins.
