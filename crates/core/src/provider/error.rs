//! How a provider fails.

/// A provider could not do what it was asked. The message says what that was, and holds no secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ProviderError {
    /// What the caller may conclude.
    pub kind: ErrorKind,
    /// What was being attempted, and what went wrong.
    pub message: String,
}

/// What the caller may conclude from a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A flag, file or environment variable is wrong.
    Config,
    /// The cloud has no capacity, or a quota is used up. Nothing was changed.
    OutOfResources,
    /// The cloud asks for fewer calls. Nothing was changed.
    Throttled,
    /// The provider or the cloud said no. Nothing was changed.
    Refused,
    /// The write was never sent, because the cloud could not be reached. Nothing was changed.
    Unreachable,
    /// There was no clear answer. A write may have been applied, or may yet be.
    Unavailable,
}

impl ProviderError {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// An [`ErrorKind::Config`].
    pub fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    /// An [`ErrorKind::Refused`].
    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    /// The same error, for a read that a write depended on: that write was never sent.
    #[must_use]
    pub fn before_write(mut self) -> Self {
        if self.kind == ErrorKind::Unavailable {
            self.kind = ErrorKind::Unreachable;
        }
        self
    }

    /// An [`ErrorKind::Unavailable`].
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }
}
