//! What the thread that plans and the thread that serves tell each other.

use std::time::{Duration, Instant};

use axum::body::Bytes;
use parking_lot::Mutex;
use serde::Serialize;

const LATE: &str =
    "This page is not current yet: Bellows is still reading the cluster, or planning.";

#[derive(Default)]
pub struct Board(Mutex<Posted>);

#[derive(Default)]
struct Posted {
    page: Bytes,
    status: Status,
    /// When the page counts as stale, unless it is confirmed before.
    expires: Option<Instant>,
    asked: Option<Instant>,
}

/// What an open page asks for every few seconds.
#[derive(Clone, Default, Serialize)]
pub struct Status {
    /// Changes whenever the page does.
    version: String,
    /// Why the page is out of date, if it is.
    problem: Option<String>,
}

impl Board {
    pub fn post(&self, version: String, page: String) {
        let mut posted = self.0.lock();
        (posted.status.version, posted.page) = (version, page.into());
    }

    /// Says that the page is current, and for how long that may be believed.
    pub fn confirm(&self, good_for: Duration) {
        let mut posted = self.0.lock();
        (posted.status.problem, posted.expires) = (None, Some(Instant::now() + good_for));
    }

    pub fn report(&self, problem: &str) {
        self.0.lock().status.problem = Some(bellows_files::printable(problem));
    }

    pub fn page(&self) -> Bytes {
        self.0.lock().page.clone()
    }

    pub fn status(&self) -> Status {
        let (mut posted, now) = (self.0.lock(), Instant::now());
        posted.asked = Some(now);
        let late = posted.expires.is_some_and(|it| it <= now).then(|| LATE.to_owned());
        let Status { version, problem } = posted.status.clone();
        Status { version, problem: problem.or(late) }
    }

    /// Whether an open page has asked for the status in so long.
    pub fn was_asked_within(&self, time: Duration) -> bool {
        self.0.lock().asked.is_some_and(|it| it.elapsed() < time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_that_is_not_confirmed_in_time_is_stale() {
        let board = Board::default();
        board.confirm(Duration::ZERO);
        assert_eq!(board.status().problem.as_deref(), Some(LATE));
        board.report("no answer");
        assert_eq!(board.status().problem.as_deref(), Some("no answer"));
        board.confirm(Duration::from_secs(3600));
        assert_eq!(board.status().problem, None);
    }
}
