//! Shows plans and their outcomes to operators. Nothing here decides anything.

pub(crate) mod dry_run;
pub(crate) mod events;
pub(crate) mod logs;
pub(crate) mod sentences;
pub(crate) mod status;
pub(crate) mod unremovable;
pub(crate) mod waits;
