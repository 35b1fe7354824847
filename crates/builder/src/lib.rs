//! The one place where providers and plugins are registered.
