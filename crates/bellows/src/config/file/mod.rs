//! The `--config` file: the settings that are Bellows' own.

mod days;
mod replacement;

use std::collections::BTreeMap;
use std::path::Path;

use bellows_files::{Document, Error, GroupDevices};
use bellows_planner::{self as planner, Amount, GroupPattern, NodeBudget, RemovalReason, Settings};
use jiff::civil::Time;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;

use days::{Day, Days};
use replacement::{Drift, Interruption, Repair, Surge};

const API_VERSION: &str = "bellows/v1";
const KIND: &str = "Config";

/// Settings that Cluster Autoscaler has no flags for.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Config")]
pub struct ConfigFile {
    /// `bellows/v1`.
    #[expect(dead_code, reason = "checked before the rest is decoded")]
    api_version: String,
    /// `Config`.
    kind: String,
    /// Hourly prices, for groups that the provider has none for.
    #[serde(default)]
    prices: Prices,
    /// How nodes are bought.
    #[serde(default)]
    #[expect(dead_code, reason = "stored configs name it")]
    scale_up: ScaleUp,
    /// What `--consolidation=true` may do.
    #[serde(default)]
    consolidation: Consolidation,
    /// How much voluntary disruption is allowed, and when.
    #[serde(default)]
    disruption: Disruption,
    /// The devices that new nodes will publish, for groups whose nodes have yet to show any.
    #[serde(default)]
    devices: Vec<GroupDevices>,
    /// Whether to replace nodes that differ from what their group now launches.
    #[serde(default)]
    drift: Drift,
    /// When to replace a sick node.
    #[serde(default)]
    repair: Repair,
    /// How to tell that the cloud will take a node away.
    #[serde(default)]
    interruption: Interruption,
    /// Whether pods with the annotation `bellows/surge` move without downtime.
    #[serde(default)]
    surge: Surge,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Prices {
    /// By the group's name.
    groups: BTreeMap<String, f64>,
    /// By the value of the label `node.kubernetes.io/instance-type`.
    instance_types: BTreeMap<String, InstancePrice>,
    /// Regular expressions for the names of spot groups whose labels do not say so.
    spot_groups: Vec<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct InstancePrice {
    on_demand: Option<f64>,
    spot: Option<f64>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(rename = "ScaleUpConfig")]
struct ScaleUp {
    /// It has no effect.
    max_deferred_percent: Option<f64>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Consolidation {
    /// The least that a replacement must save, in percent of the price of the nodes that it removes.
    min_saving_percent: Option<f64>,
    /// Older nodes are replaced. A duration such as `30d`.
    max_node_age: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Disruption {
    budgets: Vec<DisruptionBudget>,
    windows: Vec<Window>,
}

/// How many nodes may be on their way out at once.
#[derive(Debug, Deserialize, JsonSchema)]
struct DisruptionBudget {
    /// A count, or a percentage such as `10%`, which rounds up.
    #[schemars(with = "bellows_schema::TextOrNumber")]
    nodes: String,
    /// Regular expressions. The budget holds for each matching group; with none, for all together.
    #[serde(default)]
    groups: Vec<String>,
    /// The removals that it counts; with none, all.
    #[serde(default)]
    reasons: Vec<Reason>,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "RemovalReason")]
#[schemars(transform = bellows_schema::open)]
enum Reason {
    Empty,
    Underutilized,
    Unready,
    Consolidated,
    Expired,
    Requested,
    Drifted,
    Unhealthy,
    Interrupted,
}

impl From<&Reason> for RemovalReason {
    fn from(reason: &Reason) -> Self {
        match reason {
            Reason::Empty => Self::Empty,
            Reason::Underutilized => Self::Underutilized,
            Reason::Unready => Self::Unready,
            Reason::Consolidated => Self::Consolidated,
            Reason::Expired => Self::Expired,
            Reason::Requested => Self::Requested,
            Reason::Drifted => Self::Drifted,
            Reason::Unhealthy => Self::Unhealthy,
            Reason::Interrupted => Self::Interrupted,
        }
    }
}

/// A span of local time in which disruptions may, or may not, begin.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Window {
    effect: WindowEffect,
    /// The days on which it begins, such as `Mon-Fri` or `[Sat, Sun]`; every day if left out.
    #[serde(default)]
    #[schemars(with = "Vec<Day>", transform = days::spellings)]
    days: Option<Days>,
    /// `HH:MM`; midnight if left out.
    start: Option<String>,
    /// `HH:MM`, on the next day if it is not after `start`; midnight if left out.
    end: Option<String>,
    /// A name from the IANA database, such as `Europe/Berlin`; UTC if left out.
    time_zone: Option<String>,
    /// Regular expressions for the groups that it holds for; with none, all.
    #[serde(default)]
    groups: Vec<String>,
    /// The removals that it holds for; with none, all.
    #[serde(default)]
    reasons: Vec<Reason>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = bellows_schema::closed)]
enum WindowEffect {
    Allow,
    Forbid,
}

/// Reads the file into the planner's settings.
pub fn apply(path: &Path, settings: &mut Settings) -> Result<(), Error> {
    apply_document(&Document::read(path)?, settings)
}

pub(super) fn apply_document(document: &Document, settings: &mut Settings) -> Result<(), Error> {
    // Another version's fields would only give misleading errors, so this comes first.
    let expect = |field, found: &str, expected| {
        let wrong = || document.error(field, format!("is {found:?}, and must be {expected}"));
        (found == expected).then_some(()).ok_or_else(wrong)
    };
    expect("apiVersion", document.text("apiVersion"), API_VERSION)?;
    let ConfigFile {
        kind,
        prices,
        consolidation,
        disruption,
        devices,
        drift,
        repair,
        interruption,
        surge,
        ..
    } = document.decode()?;
    expect("kind", &kind, KIND)?;

    let reader = Reader(document);
    settings.prices = reader.prices(prices)?;
    if let Some(percent) = consolidation.min_saving_percent {
        settings.consolidation.min_saving =
            reader.share("consolidation.minSavingPercent", percent, 100.0)?;
    }
    settings.consolidation.max_node_age =
        consolidation.max_node_age.map(|text| reader.age(&text)).transpose()?;
    settings.disruption.budgets =
        each("disruption.budgets", &disruption.budgets, |at, it| reader.budget(at, it))?;
    settings.disruption.windows =
        each("disruption.windows", &disruption.windows, |at, it| reader.window(at, it))?;
    settings.devices = each("devices", &devices, |at, it| reader.devices(at, it))?;
    settings.drift = drift.enabled;
    settings.repair =
        each("repair.conditions", &repair.conditions, |at, it| reader.repair(at, it))?;
    settings.interruption = reader.interruption(interruption)?;
    settings.surge = reader.surge(surge)?;
    Ok(())
}

fn each<T, U>(
    field: &str,
    items: &[T],
    read: impl Fn(&str, &T) -> Result<U, Error>,
) -> Result<Vec<U>, Error> {
    items.iter().enumerate().map(|(index, item)| read(&format!("{field}[{index}]"), item)).collect()
}

/// Checks values, and says where in the document a bad one is.
struct Reader<'a>(&'a Document);

impl Reader<'_> {
    fn prices(&self, prices: Prices) -> Result<planner::PriceList, Error> {
        let groups = prices.groups.iter().map(|(name, price)| ("groups", name, Some(*price)));
        let types = prices.instance_types.iter().flat_map(|(name, it)| {
            [it.on_demand, it.spot].map(|price| ("instanceTypes", name, price))
        });
        let is_bad =
            |price: &Option<f64>| price.is_some_and(|price| !price.is_finite() || price < 0.0);
        if let Some((list, name, _)) = groups.chain(types).find(|(.., price)| is_bad(price)) {
            return Err(self
                .0
                .error(&format!("prices.{list}.{name}"), "a price must be 0 or more"));
        }
        let convert = |(name, InstancePrice { on_demand, spot })| {
            (name, planner::InstancePrice { on_demand, spot })
        };
        Ok(planner::PriceList {
            spot_groups: self.patterns("prices.spotGroups", &prices.spot_groups)?,
            instance_types: prices.instance_types.into_iter().map(convert).collect(),
            groups: prices.groups,
        })
    }

    fn share(&self, field: &str, percent: f64, most: f64) -> Result<f64, Error> {
        let wrong = || self.0.error(field, format!("must be from 0 to {most}"));
        (0.0..=most).contains(&percent).then_some(percent / 100.0).ok_or_else(wrong)
    }

    fn patterns(&self, field: &str, patterns: &[String]) -> Result<Vec<GroupPattern>, Error> {
        each(field, patterns, |at, pattern| {
            pattern.parse().map_err(|error| self.0.error(at, format!("{error}")))
        })
    }

    fn devices(&self, at: &str, entry: &GroupDevices) -> Result<planner::DeclaredDevices, Error> {
        let field = format!("{at}.groups");
        if entry.groups.is_empty() {
            return Err(self.0.error(&field, "is empty: name the groups that have these devices"));
        }
        let groups = self.patterns(&field, &entry.groups)?;
        Ok(planner::DeclaredDevices { groups, pool: entry.pool.clone() })
    }

    fn age(&self, text: &str) -> Result<std::time::Duration, Error> {
        const FIELD: &str = "consolidation.maxNodeAge";
        let age = self.duration(FIELD, text)?;
        let too_short =
            || self.0.error(FIELD, "must be above 0; leave it out to keep nodes for ever");
        Some(age).filter(|age| !age.is_zero()).ok_or_else(too_short)
    }

    fn budget(&self, at: &str, budget: &DisruptionBudget) -> Result<NodeBudget, Error> {
        let nodes = match budget.nodes.strip_suffix('%') {
            Some(percent) => {
                percent.trim().parse().ok().filter(|percent| *percent <= 100).map(Amount::Percent)
            }
            None => budget.nodes.parse().ok().map(Amount::Count),
        };
        let wrong = || {
            self.0.error(
                &format!("{at}.nodes"),
                "must be a count such as 3, or a percentage from 0% to 100%",
            )
        };
        Ok(NodeBudget {
            nodes: nodes.ok_or_else(wrong)?,
            groups: self.patterns(&format!("{at}.groups"), &budget.groups)?,
            reasons: budget.reasons.iter().map(Into::into).collect(),
        })
    }

    fn window(&self, at: &str, window: &Window) -> Result<planner::Window, Error> {
        let time = |field: &str, text: &Option<String>| match text.as_deref() {
            None | Some("24:00") => Ok(Time::midnight()),
            Some(text) => Time::strptime("%H:%M", text).map_err(|_| {
                self.0.error(
                    &format!("{at}.{field}"),
                    format!("{text:?} is not a time such as 22:30"),
                )
            }),
        };
        let zone = window.time_zone.as_deref().map_or(Ok(TimeZone::UTC), |name| {
            let unknown = format!(
                "{name:?} is not in this system's time zone database; write it like Europe/Berlin"
            );
            TimeZone::get(name).map_err(|_| self.0.error(&format!("{at}.timeZone"), unknown))
        })?;
        let allows = window.effect == WindowEffect::Allow;
        if allows && window.days.as_ref().is_some_and(|days| days.0.is_empty()) {
            let problem =
                "is empty: name the days on which to allow, or leave it out for every day";
            return Err(self.0.error(&format!("{at}.days"), problem));
        }
        Ok(planner::Window {
            allows,
            days: window.days.as_ref().map(|days| days.0.clone()).unwrap_or_default(),
            start: time("start", &window.start)?,
            end: time("end", &window.end)?,
            zone,
            groups: self.patterns(&format!("{at}.groups"), &window.groups)?,
            reasons: window.reasons.iter().map(Into::into).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::Weekday;

    use super::*;

    fn read(text: &str) -> Result<Settings, String> {
        let mut settings = Settings::default();
        let applied =
            Document::parse("config.yaml", text).and_then(|it| apply_document(&it, &mut settings));
        applied.map(|()| settings).map_err(|error| error.to_string())
    }

    #[test]
    fn the_documented_example_reads_whole() {
        let settings = read(include_str!("../../../../../examples/config.yaml")).unwrap();
        assert_eq!(settings.prices.groups["on-premises"], 0.05);
        assert_eq!(settings.prices.instance_types["m6i.xlarge"].spot, Some(0.07));
        assert_eq!(settings.consolidation.min_saving, 0.15);
        assert_eq!(settings.consolidation.max_node_age.unwrap().as_secs(), 720 * 3600);
        let amounts: Vec<_> =
            settings.disruption.budgets.iter().map(|budget| budget.nodes).collect();
        assert_eq!(amounts, [Amount::Percent(10), Amount::Count(1)]);
        let pool = &settings.devices[0].pool;
        assert_eq!((pool.driver.as_str(), pool.devices.len()), ("gpu.nvidia.com", 8));
        assert_eq!(pool.devices[7].capacity.get("memory").unwrap().value.to_string(), "80Gi");
        let allows = |utc: &str| settings.disruption.allows_descheduling(utc.parse().unwrap());
        assert!(
            !allows("2026-01-02T08:00:00Z")
                && allows("2026-01-02T07:59:00Z")
                && allows("2026-01-03T08:00:00Z")
        );
        let (friday, saturday) = ("2026-01-02T07:59:00Z", "2026-01-03T08:00:00Z");
        for (utc, group, reason, allowed) in [
            (friday, "h100-a", RemovalReason::Drifted, false),
            (friday, "h100-a", RemovalReason::Empty, true),
            (friday, "general", RemovalReason::Drifted, true),
            (saturday, "h100-a", RemovalReason::Drifted, true),
        ] {
            let allows = settings.disruption.allows_removal(utc.parse().unwrap(), group, reason);
            assert_eq!(allows, allowed, "{utc} {group} {reason}");
        }
        let Settings { drift, repair, interruption, surge, .. } = &settings;
        assert!(*drift && interruption.cloud_signals && surge.enabled);
        assert_eq!(interruption.taints, ["example.com/spot-interruption"]);
        assert_eq!(
            (repair[0].kind.as_str(), repair[0].status.as_str()),
            ("KernelDeadlock", "True")
        );
        assert_eq!((repair[0].lasting.as_secs(), surge.timeout.as_secs()), (600, 300));
    }

    #[test]
    fn version_1_opens_whole() {
        let Settings { prices, consolidation, disruption, .. } =
            read(include_str!("../../../tests/stored/config-v1.yaml")).unwrap();
        let large = &prices.instance_types["large"];
        assert_eq!((large.on_demand, large.spot), (Some(0.4), Some(0.1)));
        assert_eq!((prices.groups["metal"], prices.spot_groups.len()), (0.05, 1));
        assert_eq!(consolidation.min_saving, 0.3);
        assert_eq!(consolidation.max_node_age.unwrap().as_secs(), 48 * 3600);

        let [all, spot] = &disruption.budgets[..] else { panic!("not two budgets") };
        assert_eq!([all.nodes, spot.nodes], [Amount::Percent(20), Amount::Count(2)]);
        assert_eq!((all.groups.len(), spot.groups.len()), (0, 1));
        use RemovalReason::*;
        assert_eq!(spot.reasons, [Empty, Underutilized, Unready, Consolidated, Expired]);

        let [nights, weekend] = &disruption.windows[..] else { panic!("not two windows") };
        assert_eq!((nights.allows, weekend.allows), (true, false));
        let week: Vec<_> = Weekday::Monday.cycle_forward().take(7).collect();
        assert_eq!((&nights.days[..], &weekend.days[..]), week.split_at(5));
        let times = [nights.start, nights.end, weekend.start, weekend.end];
        assert_eq!(times.map(|it| (it.hour(), it.minute())), [(22, 0), (6, 30), (0, 0), (0, 0)]);
        assert_eq!(nights.zone.iana_name(), Some("Asia/Tokyo"));
    }

    #[test]
    fn a_bad_value_is_refused_with_its_line_and_field() {
        for (body, line, field) in [
            ("prices:\n  groups: {a: -1}", 4, "prices.groups.a"),
            ("prices:\n  spotGroups: ['(']", 4, "prices.spotGroups[0]"),
            ("disruption:\n  windows:\n  - {effect: allow, days: []}", 5, "windows[0].days"),
            ("devices:\n- {groups: [], driver: d}", 4, "devices[0].groups"),
            ("devices:\n- {groups: ['('], driver: d}", 4, "devices[0].groups[0]"),
            ("devices:\n- groups: [a]\n  driver: d\n  count: 9999", 6, "devices[0].count"),
            ("consolidation:\n  minSavingPercent: 101", 4, "minSavingPercent"),
            ("consolidation:\n  maxNodeAge: 1 month", 4, "maxNodeAge"),
            ("consolidation:\n  maxNodeAg: 1h", 4, "maxNodeAge"),
            (
                "repair:\n  conditions:\n  - {type: '', status: 'True', for: 1m}",
                5,
                "conditions[0].type",
            ),
            (
                "repair:\n  conditions:\n  - {type: Ready, status: Bad, for: 1m}",
                5,
                "conditions[0].status",
            ),
            (
                "repair:\n  conditions:\n  - {type: Ready, status: true, for: 1m}",
                5,
                "conditions[0].status",
            ),
            (
                "repair:\n  conditions:\n  - {type: Ready, status: false, for: soon}",
                5,
                "conditions[0].for",
            ),
            ("interruption:\n  taints: ['a=b:NoSchedule']", 4, "interruption.taints[0]"),
            (
                "interruption:\n  taints: [ToBeDeletedByClusterAutoscaler]",
                4,
                "interruption.taints[0]",
            ),
            ("surge:\n  timeout: 0s", 4, "surge.timeout"),
            ("disruption:\n  budgets:\n  - nodes: 120%", 5, "budgets[0].nodes"),
            ("disruption:\n  windows:\n  - {effect: allow, start: '25:00'}", 5, "windows[0].start"),
            (
                "disruption:\n  windows:\n  - {effect: allow, timeZone: Mars/Base}",
                5,
                "windows[0].timeZone",
            ),
        ] {
            let error =
                read(&format!("apiVersion: bellows/v1\nkind: Config\n{body}\n")).unwrap_err();
            assert!(error.contains(field) && error.contains(&line.to_string()), "{error}");
        }
        assert!(
            read("apiVersion: bellows/v2\nnew: 1\n").unwrap_err().contains("must be bellows/v1")
        );
    }
}
