//! Decides when to plan: soon after a pod needs it, but not in the middle of a burst.

use std::time::Duration;

use bellows_planner::Scope;
use tokio::time::Instant;

/// The quiet that ends a burst grows with the burst, between these two.
const SHORTEST_QUIET: Duration = Duration::from_millis(150);
const LONGEST_QUIET: Duration = Duration::from_secs(1);
const QUIET_PER_POD: Duration = Duration::from_millis(50);
const LONGEST_BURST: Duration = Duration::from_secs(5);
/// Planning takes at most one part in this many of a core.
const REST_FACTOR: u32 = 4;

#[derive(Default)]
pub(super) struct Pace {
    wanted: Option<(Instant, Scope)>,
    burst: Option<Burst>,
    rest_until: Option<Instant>,
}

struct Burst {
    began: Instant,
    latest: Instant,
    pods: u32,
}

impl Pace {
    pub(super) fn want(&mut self, scope: Scope, after: Duration) {
        let at = Instant::now() + after;
        self.wanted = Some(match self.wanted {
            Some((earlier, Scope::Everything)) => (earlier.min(at), Scope::Everything),
            Some((earlier, Scope::ScaleUp)) => (earlier.min(at), scope),
            None => (at, scope),
        });
    }

    pub(super) fn pod_became_pending(&mut self) {
        let now = Instant::now();
        let burst = self.burst.get_or_insert(Burst { began: now, latest: now, pods: 0 });
        (burst.latest, burst.pods) = (now, burst.pods.saturating_add(1));
        self.want(Scope::ScaleUp, Duration::ZERO);
    }

    pub(super) fn due(&self) -> Option<Instant> {
        let burst_ends = self.burst.as_ref().map(|burst| {
            let quiet = (SHORTEST_QUIET + QUIET_PER_POD * burst.pods).min(LONGEST_QUIET);
            (burst.latest + quiet).min(burst.began + LONGEST_BURST)
        });
        let (at, _) = self.wanted?;
        [Some(at), burst_ends, self.rest_until].into_iter().flatten().max()
    }

    pub(super) fn begin_plan(&mut self) -> Scope {
        self.burst = None;
        self.wanted.take().map_or(Scope::ScaleUp, |(_, scope)| scope)
    }

    pub(super) fn plan_took(&mut self, took: Duration) {
        self.rest_until = Some(Instant::now() + took * (REST_FACTOR - 1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn one_pod_is_planned_at_once_and_an_endless_burst_in_the_end() {
        let (mut pace, began) = (Pace::default(), Instant::now());
        assert_eq!(pace.due(), None);
        pace.pod_became_pending();
        assert_eq!(pace.due(), Some(began + Duration::from_millis(200)));
        for _ in 0..100 {
            tokio::time::advance(Duration::from_millis(100)).await;
            pace.pod_became_pending();
        }
        assert_eq!(pace.due(), Some(began + LONGEST_BURST));
    }
}
