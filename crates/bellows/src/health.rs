//! The verdict behind `/health-check`.

use std::time::{Duration, Instant};

use bellows_core::duration::format;
use parking_lot::Mutex;

/// How long things may go wrong before a restart is asked for.
#[derive(Debug, Clone, Copy, Default)]
pub struct Patience {
    pub inactivity: Duration,
    pub failing: Duration,
    pub startup: Duration,
}

pub struct Health {
    patience: Patience,
    /// `None` on a standby, which is always healthy.
    term: Mutex<Option<Term>>,
}

struct Term {
    began: Instant,
    last_scan: Instant,
    last_success: Option<Instant>,
    last_error: String,
}

impl Health {
    pub fn new(patience: Patience) -> Self {
        Self { patience, term: Mutex::new(None) }
    }

    /// This process now leads.
    pub fn start(&self) {
        let now = Instant::now();
        let last_error = "no scan has ended".to_owned();
        *self.term.lock() =
            Some(Term { began: now, last_scan: now, last_success: None, last_error });
    }

    pub fn scanned(&self, result: Result<(), String>) {
        let Some(term) = &mut *self.term.lock() else { return };
        term.last_scan = Instant::now();
        match result {
            Ok(()) => term.last_success = Some(term.last_scan),
            Err(error) => term.last_error = error,
        }
    }

    pub fn verdict(&self, now: Instant) -> Result<(), String> {
        let Some(term) = &*self.term.lock() else { return Ok(()) };
        let Patience { inactivity, failing, startup } = self.patience;
        let error = &term.last_error;
        match term.last_success {
            None if now - term.began > startup => {
                Err(format!("no good scan in the first {}: {error}", format(startup)))
            }
            Some(_) if now - term.last_scan > inactivity => {
                Err(format!("no scan for over {}", format(inactivity)))
            }
            Some(success) if success < term.last_scan && now - success > failing => {
                Err(format!("no good scan for over {}: {error}", format(failing)))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn health() -> Health {
        Health::new(Patience {
            inactivity: 30 * MINUTE,
            failing: 15 * MINUTE,
            startup: 20 * MINUTE,
        })
    }

    fn after(health: &Health, minutes: u32) -> Result<(), String> {
        health.verdict(Instant::now() + minutes * MINUTE)
    }

    #[test]
    fn a_standby_is_healthy_for_ever() {
        assert_eq!(after(&health(), 1000), Ok(()));
    }

    #[test]
    fn each_limit_holds_in_its_own_phase() {
        let health = health();
        health.start();
        health.scanned(Err("no cloud".to_owned()));
        assert_eq!(after(&health, 16), Ok(()));
        assert_eq!(after(&health, 21), Err("no good scan in the first 20m: no cloud".to_owned()));
        health.scanned(Ok(()));
        assert_eq!(after(&health, 21), Ok(()));
        assert_eq!(after(&health, 31), Err("no scan for over 30m".to_owned()));
        health.scanned(Err("throttled".to_owned()));
        assert_eq!(after(&health, 5), Ok(()));
        assert_eq!(after(&health, 16), Err("no good scan for over 15m: throttled".to_owned()));
    }
}
