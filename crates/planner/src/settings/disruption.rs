//! How much voluntary disruption is allowed, and when. These come from the `--config` file.

use std::fmt;
use std::time::Duration;

use bellows_core::Time;
use jiff::ToSpan;
use jiff::civil::{self, Weekday};
use jiff::tz::TimeZone;
use regex::Regex;

/// Why a node goes.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum RemovalReason {
    /// It runs nothing that has to move.
    Empty,
    /// It is little used, and its pods fit elsewhere.
    Underutilized,
    /// It has been unready for long.
    Unready,
    /// Its pods run for less elsewhere, or on a group that is preferred.
    Consolidated,
    /// It is older than the maximum node age.
    Expired,
    /// Its annotation asks for it to be replaced.
    Requested,
    /// Its machine differs from what its group now launches.
    Drifted,
    /// It has had a condition that calls for repair.
    Unhealthy,
    /// The cloud is about to take its machine away.
    Interrupted,
}

impl RemovalReason {
    /// Whether the node is to be replaced whatever that costs, once budgets and windows allow.
    pub fn is_rollout(self) -> bool {
        matches!(self, Self::Expired | Self::Requested | Self::Drifted | Self::Unhealthy)
    }
}

impl fmt::Display for RemovalReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "empty",
            Self::Underutilized => "underutilized",
            Self::Unready => "unready",
            Self::Consolidated => "consolidated",
            Self::Expired => "expired",
            Self::Requested => "requested",
            Self::Drifted => "drifted",
            Self::Unhealthy => "unhealthy",
            Self::Interrupted => "interrupted",
        })
    }
}

/// Whether and when to replace nodes with better ones.
#[derive(Debug, Clone, PartialEq)]
pub struct ConsolidationSettings {
    /// `--consolidation`.
    pub enabled: bool,
    /// The least that a replacement must save, as a share of the price of the nodes that it removes.
    pub min_saving: f64,
    /// Nodes older than this are replaced, whatever that saves.
    pub max_node_age: Option<Duration>,
}

impl Default for ConsolidationSettings {
    fn default() -> Self {
        Self { enabled: false, min_saving: 0.1, max_node_age: None }
    }
}

/// A regular expression that picks groups by any part of their names.
#[derive(Debug, Clone)]
pub struct GroupPattern(Regex);

impl GroupPattern {
    /// Whether it names this group.
    pub fn matches(&self, group: &str) -> bool {
        self.0.is_match(group)
    }

    /// As it was written.
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

impl std::str::FromStr for GroupPattern {
    type Err = regex::Error;

    fn from_str(pattern: &str) -> Result<Self, Self::Err> {
        Regex::new(pattern).map(Self)
    }
}

impl PartialEq for GroupPattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

/// Limits on removals, besides those of the flags.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct DisruptionSettings {
    /// Every budget that applies to a removal must have room for it.
    pub budgets: Vec<NodeBudget>,
    /// When disruptions may begin.
    pub windows: Vec<Window>,
}

impl DisruptionSettings {
    /// Whether a node of this group may begin to go for this reason.
    pub fn allows_removal(&self, now: Time, group: &str, reason: RemovalReason) -> bool {
        self.allows(now, |window| {
            (window.reasons.is_empty() || window.reasons.contains(&reason))
                && (window.groups.is_empty() || window.groups.iter().any(|it| it.matches(group)))
        })
    }

    /// The first time from `now` on at which such a removal may begin, if there is any.
    pub fn next_removal(&self, now: Time, group: &str, reason: RemovalReason) -> Option<Time> {
        if self.allows_removal(now, group, reason) {
            return Some(now);
        }
        let mut edges: Vec<_> = self.windows.iter().flat_map(|it| it.edges(now)).collect();
        edges.sort_unstable();
        edges.dedup();
        edges.into_iter().find(|at| now < *at && self.allows_removal(*at, group, reason))
    }

    /// Whether the windows that name no group and no reason allow a disruption.
    pub fn allows_descheduling(&self, now: Time) -> bool {
        self.allows(now, |window| window.reasons.is_empty() && window.groups.is_empty())
    }

    /// Whether the time is in no forbidding window and, if there are any that allow, in one of those.
    fn allows(&self, now: Time, applies: impl Fn(&Window) -> bool) -> bool {
        let windows = |allows| self.windows.iter().filter(move |it| it.allows == allows);
        let is_open = |allows| windows(allows).any(|it| applies(it) && it.contains(now));
        !is_open(false) && (is_open(true) || !windows(true).any(&applies))
    }
}

/// How many nodes may be on their way out at once.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeBudget {
    /// How many.
    pub nodes: Amount,
    /// It holds for each matching group on its own. With no patterns, for all groups together.
    pub groups: Vec<GroupPattern>,
    /// The removals that it counts and limits. With none, all.
    pub reasons: Vec<RemovalReason>,
}

/// A number of nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Amount {
    /// This many.
    Count(u32),
    /// This percentage, rounded up.
    Percent(u32),
}

impl Amount {
    /// Whether it is no node, of any total.
    pub fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }

    pub(crate) fn of(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count as usize,
            Self::Percent(percent) => (total * percent as usize).div_ceil(100),
        }
    }
}

/// A span of local time that comes back every day or week.
#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    /// Whether it allows disruptions or forbids them.
    pub allows: bool,
    /// The days on which it begins. With none, every day.
    pub days: Vec<Weekday>,
    /// When it begins.
    pub start: civil::Time,
    /// When it ends: on the next day, if that is not after `start`.
    pub end: civil::Time,
    /// Whose clock that is.
    pub zone: TimeZone,
    /// The groups that it holds for. With no patterns, all.
    pub groups: Vec<GroupPattern>,
    /// The removals that it holds for. With none, all.
    pub reasons: Vec<RemovalReason>,
}

impl Window {
    /// The times in the next two weeks at which it may open or close. One week would not do, since a
    /// change of the clocks can skip a whole window.
    fn edges(&self, now: Time) -> impl Iterator<Item = Time> {
        let days = self.zone.to_datetime(now.timestamp()).date().series(1.day()).take(15);
        let local = days.flat_map(|day| [day.to_datetime(self.start), day.to_datetime(self.end)]);
        let instants = local.flat_map(|it| {
            let it = self.zone.to_ambiguous_timestamp(it);
            [it.earlier(), it.later()]
        });
        let clock_change = self.zone.following(now.timestamp()).take(1).map(|it| it.timestamp());
        instants.flatten().chain(clock_change).map(|it| Time::from_millis(it.as_millisecond()))
    }

    fn contains(&self, now: Time) -> bool {
        let local = self.zone.to_datetime(now.timestamp());
        let begins_on = |day| self.days.is_empty() || self.days.contains(&day);
        let (time, day) = (local.time(), local.weekday());
        if self.start < self.end {
            begins_on(day) && (self.start..self.end).contains(&time)
        } else {
            (begins_on(day) && time >= self.start) || (begins_on(day.previous()) && time < self.end)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(allows: bool, days: &[Weekday], start: i8, end: i8) -> Window {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let (start, end) = (civil::time(start, 0, 0, 0), civil::time(end, 0, 0, 0));
        Window {
            allows,
            days: days.to_vec(),
            start,
            end,
            zone,
            groups: Vec::new(),
            reasons: Vec::new(),
        }
    }

    #[test]
    fn windows_follow_the_local_clock_across_midnight_and_forbidding_wins() {
        let windows = vec![window(true, &[Weekday::Friday], 22, 6), window(false, &[], 2, 3)];
        let settings = DisruptionSettings { budgets: Vec::new(), windows };
        for (utc, allowed) in [
            ("2026-01-02T20:59:00Z", false),
            ("2026-01-02T21:00:00Z", true),
            ("2026-01-03T01:30:00Z", false),
            ("2026-01-03T04:59:00Z", true),
            ("2026-01-03T05:00:00Z", false),
            ("2026-01-03T21:00:00Z", false),
            ("2026-07-03T20:00:00Z", true),
        ] {
            assert_eq!(settings.allows_descheduling(utc.parse().unwrap()), allowed, "{utc}");
        }
        assert!(DisruptionSettings::default().allows_descheduling(Time::default()));
    }

    #[test]
    fn the_next_opening_heeds_forbidding_windows_and_the_change_of_clocks() {
        let next = |windows, utc: &str| {
            let settings = DisruptionSettings { budgets: Vec::new(), windows };
            let next = settings.next_removal(utc.parse().unwrap(), "a", RemovalReason::Empty);
            next.map(|it| it.to_string()).unwrap_or_default()
        };
        let night = || vec![window(true, &[Weekday::Friday], 22, 6), window(false, &[], 21, 1)];
        assert_eq!(next(night(), "2026-01-01T12:00:00Z"), "2026-01-03T00:00:00Z");
        assert_eq!(next(night(), "2026-01-03T02:00:00Z"), "2026-01-03T02:00:00Z");
        assert_eq!(next(night(), "2026-01-03T05:00:00Z"), "2026-01-10T00:00:00Z");
        // On 29 March the clocks go from 2 to 3.
        let sunday = |end| vec![window(true, &[Weekday::Sunday], 2, end)];
        assert_eq!(next(sunday(4), "2026-03-23T00:00:00Z"), "2026-03-29T01:00:00Z");
        assert_eq!(next(sunday(3), "2026-03-23T00:00:00Z"), "2026-04-05T00:00:00Z");
        assert_eq!(next(vec![window(false, &[], 0, 0)], "2026-03-23T00:00:00Z"), "");
    }

    #[test]
    fn a_percentage_rounds_up() {
        assert_eq!([0, 1, 10, 11].map(|total| Amount::Percent(10).of(total)), [0, 1, 1, 2]);
        assert_eq!(Amount::Percent(0).of(50), 0);
    }
}
