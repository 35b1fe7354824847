//! A token bucket that serves callers in the order in which they came.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

const LONGEST_INTERVAL: f64 = 3600.0;

pub(crate) struct Limiter {
    interval: Duration,
    /// How far ahead of the steady rate a burst may run.
    lead: Duration,
    /// When the bucket will be full again.
    full_at: Mutex<Instant>,
}

impl Limiter {
    /// A limiter, unless `qps` asks for none.
    pub fn new(qps: f64, burst: u32) -> Option<Self> {
        let interval = (qps > 0.0).then(|| qps.recip().min(LONGEST_INTERVAL))?;
        let interval = Duration::from_secs_f64(interval);
        let lead = interval.saturating_mul(burst.saturating_sub(1));
        Some(Self { interval, lead, full_at: Mutex::new(Instant::now()) })
    }

    /// Waits for a token. A caller that gives up first takes none.
    pub async fn acquire(&self) {
        let mut full_at = self.full_at.lock().await;
        let now = Instant::now();
        let wait = full_at.saturating_duration_since(now).saturating_sub(self.lead);
        if !wait.is_zero() {
            sleep_until(now + wait).await;
        }
        *full_at = now.max(*full_at) + self.interval;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_at_once_and_the_rest_at_the_rate() {
        let limiter = Limiter::new(5.0, 10).unwrap();
        for _ in 0..2 {
            let began = Instant::now();
            for call in 1..=20u64 {
                limiter.acquire().await;
                assert_eq!(began.elapsed(), Duration::from_millis(call.saturating_sub(10) * 200));
            }
            tokio::time::sleep(Duration::from_secs(60)).await;
        }
    }
}
