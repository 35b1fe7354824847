//! Shows plans and their outcomes to operators. Nothing here decides anything.

pub(crate) mod events;
pub(crate) mod logs;
pub(crate) mod rehearsal;
pub(crate) mod status;
