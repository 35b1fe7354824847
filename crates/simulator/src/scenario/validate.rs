//! What a scenario must satisfy beyond its shape.

use std::time::Duration;

use bellows_core::devices::MOST_DEVICES_IN_A_CLAIM;
use bellows_core::duration;
use bellows_core::pod::Unset;
use bellows_files::did_you_mean;

use super::values::{Amounts, Name};
use super::{
    Fault, FaultKind, GangFlavor, GroupSpec, Scenario, WorkloadKind, WorkloadSpec, kind_of,
};

const LONGEST: Duration = Duration::from_secs(7 * 24 * 3600);
const OLDEST: Duration = Duration::from_secs(3650 * 24 * 3600);
const MOST_GROUPS: usize = 200;
const MOST_WORKLOADS: usize = 1000;
const MOST_FAULTS: usize = 1000;
pub const MOST_NODES: u64 = 10_000;
const MOST_PODS: u64 = 150_000;
const MOST_DEVICES: u64 = 200_000;
const MOST_CLAIMS_OF_A_POD: usize = 8;

/// What is wrong, and in which field, such as `nodeGroups[0].max`.
pub struct Mistake {
    pub field: String,
    pub message: String,
}

type Verdict = Result<(), Mistake>;

fn require(holds: bool, field: &str, message: impl Into<String>) -> Verdict {
    if holds { Ok(()) } else { Err(Mistake { field: field.to_owned(), message: message.into() }) }
}

fn at_most(field: &str, count: usize, most: usize) -> Verdict {
    require(count <= most, field, format!("has {count} entries; the limit is {most}"))
}

fn each<T>(field: &str, items: &[T], mut check: impl FnMut(usize, &T) -> Verdict) -> Verdict {
    items.iter().enumerate().try_for_each(|(index, item)| {
        check(index, item).map_err(|mistake| {
            let dot = if mistake.field.is_empty() { "" } else { "." };
            Mistake { field: format!("{field}[{index}]{dot}{}", mistake.field), ..mistake }
        })
    })
}

fn refers<'a>(
    field: &str,
    name: &Name,
    what: &str,
    known: impl Iterator<Item = &'a Name>,
) -> Verdict {
    let known: Vec<&str> = known.map(|name| &**name).collect();
    let message =
        format!("no {what} is named {:?}{}", &**name, did_you_mean(name, known.iter().copied()));
    require(known.contains(&&**name), field, message)
}

impl Scenario {
    pub(super) fn validate_duration(&self) -> Verdict {
        let longest = duration::format(LONGEST);
        let length_is_sane = !self.duration.is_zero() && self.duration <= LONGEST;
        require(length_is_sane, "duration", format!("must be above 0s and at most {longest}"))
    }

    pub(super) fn validate(&self) -> Verdict {
        self.validate_duration()?;
        at_most("nodeGroups", self.node_groups.len(), MOST_GROUPS)?;
        self.validate_groups()?;
        self.validate_events()
    }

    /// All but the groups, which may be those of a captured cluster.
    pub(super) fn validate_events(&self) -> Verdict {
        self.validate_duration()?;
        for (field, count, most) in [
            ("workloads", self.workloads.len(), MOST_WORKLOADS),
            ("budgets", self.budgets.len(), MOST_WORKLOADS),
            ("limitRanges", self.limit_ranges.len(), MOST_WORKLOADS),
            ("buffers", self.buffers.len(), MOST_WORKLOADS),
            ("quotas", self.quotas.len(), MOST_GROUPS),
            ("objects", self.objects.len(), MOST_WORKLOADS),
            ("faults", self.faults.len(), MOST_FAULTS),
        ] {
            at_most(field, count, most)?;
        }
        let whole = self.priorities.keys().all(|priority| priority.parse::<i32>().is_ok());
        require(whole, "priorities", "each key must be a whole number, as in {10: [spot]}")?;
        self.validate_workloads()?;
        each("budgets", &self.budgets, |_, budget| {
            let names = self.workloads.iter().map(|workload| &workload.name);
            refers("workload", &budget.workload, "workload", names)?;
            let one = budget.max_unavailable.is_some() != budget.min_available.is_some();
            require(one, "", "give either maxUnavailable or minAvailable")
        })?;
        self.validate_limit_ranges()?;
        self.validate_batch()?;
        each("faults", &self.faults, |_, fault| self.validate_fault(fault))
    }

    fn validate_groups(&self) -> Verdict {
        let (mut nodes, mut devices) = (0, 0);
        each("nodeGroups", &self.node_groups, |index, group| {
            let unique = self.node_groups[..index].iter().all(|other| other.name != group.name);
            require(unique, "name", "another node group has this name")?;
            let largest = if group.autoscaled { group.max } else { group.initial_size() };
            nodes += u64::from(largest);
            let message = format!("all groups together may have at most {MOST_NODES} nodes");
            require(nodes <= MOST_NODES, if group.autoscaled { "max" } else { "size" }, message)?;
            let each_has: usize = group.devices.iter().map(|it| it.0.devices.len()).sum();
            devices += u64::from(largest) * each_has as u64;
            let message = format!("all groups together may have at most {MOST_DEVICES} devices");
            require(devices <= MOST_DEVICES, "devices", message)?;
            validate_group(group)?;
            each("changes", &group.changes, |index, change| {
                let in_order = index == 0 || group.changes[index - 1].at < change.at;
                require(in_order, "at", "must be later than the change before it")?;
                validate_capacity(group, &change.capacity, "capacity")?;
                self.validate_moment(change.at)
            })
        })
    }

    fn validate_workloads(&self) -> Verdict {
        let nodes: u32 = self.node_groups.iter().map(|it| it.max.max(it.initial_size())).sum();
        let mut pods = 0;
        each("workloads", &self.workloads, |index, workload| {
            let unique = self.workloads[..index].iter().all(|other| other.name != workload.name);
            require(unique, "name", "another workload has this name")?;
            let peak = workload.changes.iter().map(|change| change.replicas).max().unwrap_or(0);
            let field = if peak > workload.replicas { "changes" } else { "replicas" };
            pods += u64::from(match workload.kind {
                WorkloadKind::DaemonSet => nodes,
                _ => peak.max(workload.replicas),
            });
            let message = format!("all workloads together may have at most {MOST_PODS} pods");
            require(pods <= MOST_PODS, field, message)?;
            self.validate_workload(workload)
        })
    }

    fn validate_workload(&self, workload: &WorkloadSpec) -> Verdict {
        if workload.kind == WorkloadKind::DaemonSet {
            let message = "a DaemonSet has one pod on each node: leave this out";
            require(workload.replicas == 0, "replicas", message)?;
            require(workload.changes.is_empty(), "changes", message)?;
            require(workload.start_on.is_empty(), "startOn", message)?;
            require(!workload.share_node, "shareNode", message)?;
            require(workload.gang.is_none(), "gang", message)?;
            require(workload.provisioning_request.is_none(), "provisioningRequest", message)?;
        }
        validate_admission(workload)?;
        let may_recreate = workload.kind == WorkloadKind::ReplicaSet || !workload.recreates();
        require(may_recreate, "strategy", "only a Deployment has this strategy")?;
        each("changes", &workload.changes, |index, change| {
            let in_order = index == 0 || workload.changes[index - 1].at < change.at;
            require(in_order, "at", "must be later than the change before it")?;
            self.validate_moment(change.at)
        })?;
        each("startOn", &workload.start_on, |_, name| {
            self.validate_group_name("", name)?;
            let mut groups = self.node_groups.iter();
            let has_nodes = groups.any(|group| group.name == *name && group.initial_size() > 0);
            require(has_nodes, "", "this group starts with no node: give it a size")
        })?;
        let message = format!("may have at most {MOST_CLAIMS_OF_A_POD} entries");
        require(workload.claims.len() <= MOST_CLAIMS_OF_A_POD, "claims", message)?;
        each("claims", &workload.claims, |_, claim| {
            let pools = self.node_groups.iter().flat_map(|group| &group.devices);
            let drivers: Vec<_> = pools.map(|it| Name::unchecked(&it.0.driver)).collect();
            refers("driver", &claim.driver, "node group's driver", drivers.iter())?;
            let is_sane = (1..=MOST_DEVICES_IN_A_CLAIM).contains(&(claim.count as usize));
            require(is_sane, "count", format!("must be from 1 to {MOST_DEVICES_IN_A_CLAIM}"))?;
            require(claim.capacity.iter().all(|it| it.1.0 >= 0), "capacity", "is negative")
        })?;
        each("spread", &workload.spread, |_, spread| {
            let sane = |count| (1..=MOST_PODS).contains(&u64::from(count));
            let message = format!("must be from 1 to {MOST_PODS}");
            require(sane(spread.max_skew), "maxSkew", &message)?;
            require(sane(spread.min_domains), "minDomains", message)
        })
    }

    fn validate_limit_ranges(&self) -> Verdict {
        each("limitRanges", &self.limit_ranges, |index, range| {
            let used = self.workloads.iter().map(|workload| &workload.namespace);
            refers("namespace", &range.namespace, "workload's namespace", used)?;
            let unique =
                self.limit_ranges[..index].iter().all(|it| it.namespace != range.namespace);
            require(unique, "namespace", "another LimitRange is in this namespace")?;
            let known = range
                .default_request
                .0
                .iter()
                .all(|(name, amount)| amount == 0 || Unset::RESOURCES.contains(&name));
            require(known, "defaultRequest", format!("takes only {}", Unset::RESOURCES.join(", ")))
        })
    }

    fn validate_batch(&self) -> Verdict {
        each("buffers", &self.buffers, |index, buffer| {
            let unique = self.buffers[..index].iter().all(|other| other.name != buffer.name);
            require(unique, "name", "another buffer has this name")?;
            let one = buffer.workload.is_some() != buffer.requests.is_some();
            require(one, "", "give either workload or requests")?;
            let scalable = self.workloads.iter().filter(|it| {
                matches!(it.kind, WorkloadKind::ReplicaSet | WorkloadKind::StatefulSet)
            });
            let names = scalable.map(|it| &it.name);
            buffer.workload.iter().try_for_each(|name| {
                refers("workload", name, "ReplicaSet or StatefulSet", names.clone())
            })
        })?;
        each("quotas", &self.quotas, |index, quota| {
            let unique = self.quotas[..index].iter().all(|other| other.name != quota.name);
            require(unique, "name", "another quota has this name")
        })?;
        each("objects", &self.objects, |_, object| {
            let object = serde_json::Value::Object(object.clone());
            let message = "needs the apiVersion and kind of a ProvisioningRequest, PodTemplate, CapacityBuffer, \
                CapacityQuota, ResourceQuota, Deployment, PodGroup, Workload, or Volcano's Queue or Job";
            require(kind_of(&object).is_some(), "", message)?;
            require(object["metadata"]["name"].is_string(), "", "needs metadata.name")?;
            require(
                object["status"].is_null() || object["status"].is_object(),
                "status",
                "must be a map",
            )
        })
    }

    fn validate_fault(&self, fault: &Fault) -> Verdict {
        let (kind, fields) = (fault.kind, fault.kind.fields());
        for field in fault.given() {
            let taken = [&["at", "afterWrites"], fields].concat().join(", ");
            let message = format!("means nothing for {kind:?}, which takes {taken}");
            require(fields.contains(&field), field, message)?;
        }
        let has_delay = fault.delay.is_some() || !fields.contains(&"delay");
        require(has_delay, "", format!("{kind:?} needs a delay, such as delay: 30s"))?;
        let has_zone = fault.zone.is_some() || kind != FaultKind::ZoneOutage;
        require(has_zone, "", "ZoneOutage needs a zone, such as zone: a")?;
        let zones = || self.node_groups.iter().filter_map(|group| group.zone.as_ref());
        fault.zone.iter().try_for_each(|zone| refers("zone", zone, "zone", zones()))?;
        let is_share = fault.chance.is_none_or(|chance| (0.0..=1.0).contains(&chance));
        require(is_share, "chance", "must be from 0 to 1")?;
        validate_trouble(fault)?;
        require(fault.after_writes != Some(0), "afterWrites", "must be at least 1")?;
        fault.group.iter().try_for_each(|name| self.validate_group_name("group", name))?;
        self.validate_moment(fault.at)
    }

    fn validate_group_name(&self, field: &str, name: &Name) -> Verdict {
        refers(field, name, "node group", self.node_groups.iter().map(|group| &group.name))
    }

    fn validate_moment(&self, at: Duration) -> Verdict {
        let end = duration::format(self.duration);
        require(at <= self.duration, "at", format!("is after the end: the duration is {end}"))
    }
}

fn validate_trouble(fault: &Fault) -> Verdict {
    let has_condition = fault.condition.is_some() || !fault.kind.fields().contains(&"condition");
    let message = format!("{:?} needs a condition, such as condition: KernelDeadlock", fault.kind);
    require(has_condition, "", message)?;
    let message = "for a node that is not ready, use the kind NodeFailure or NeverReady";
    require(fault.condition.as_deref() != Some("Ready"), "condition", message)?;
    let is_slow = fault.every.is_none_or(|every| every >= Duration::from_secs(1));
    require(is_slow, "every", "must be at least 1s")?;
    let is_key = |key: &String| !key.is_empty() && !key.contains([':', '=', ' ']);
    require(fault.taint.iter().all(is_key), "taint", "must be a taint's key alone")?;
    let is_final = fault.taint.is_none() && fault.lasts.is_none();
    let message =
        "only the provider can tell of that, and never withdraws it: leave out taint and for";
    require(is_final || fault.replaced_by_cloud != Some(true), "replacedByCloud", message)
}

fn validate_admission(workload: &WorkloadSpec) -> Verdict {
    let can_start = workload.start_on.is_empty() || !workload.awaits_admission();
    require(can_start, "startOn", "its pods do not exist at the start: leave this out")?;
    let Some(gang) = &workload.gang else { return Ok(()) };
    require(gang.minimum > 0, "gang.minimum", "must be at least 1")?;
    let has_topology = gang.api.is_volcano() || gang.api == GangFlavor::Kubernetes;
    require(
        has_topology || !gang.one_zone,
        "gang.oneZone",
        "needs the api Kubernetes, Volcano or VolcanoJob",
    )?;
    let has_queue = gang.api.is_volcano() || gang.queue_capability.is_none();
    require(has_queue, "gang.queueCapability", "needs the api Volcano or VolcanoJob")?;
    let is_single = !workload.is_volcano_job() || workload.provisioning_request.is_none();
    require(is_single, "provisioningRequest", "a VolcanoJob is admitted by Volcano: leave this out")
}

/// `blamed` is the field at fault if more is reserved than there is.
fn validate_capacity(group: &GroupSpec, Amounts(capacity): &Amounts, blamed: &str) -> Verdict {
    let complete = capacity.cpu > 0 && capacity.memory > 0;
    require(complete, "capacity", "needs cpu and memory, as in {cpu: 4, memory: 16Gi}")?;
    let spare = group.reserved.0.iter().all(|(name, amount)| amount <= capacity.get(name));
    let message =
        if blamed == "reserved" { "is more than the capacity" } else { "is less than is reserved" };
    require(spare, blamed, message)
}

fn validate_group(group: &GroupSpec) -> Verdict {
    let max = group.max;
    validate_capacity(group, &group.capacity, "reserved")?;
    let message = format!("must be at most {}", duration::format(OLDEST));
    require(group.old_nodes.age <= OLDEST, "oldNodes.age", message)?;
    let can_tell = group.template || !group.template_has_devices;
    require(can_tell, "templateHasDevices", "needs a template, but template is false")?;
    let is_price = group.price.is_none_or(|price| (0.0..=1e9).contains(&price));
    require(is_price, "price", "must be from 0 to 1000000000")?;
    require(group.min <= max, "min", format!("is above max, which is {max}"))?;
    let fits = group.initial_size() <= max || !group.autoscaled;
    require(fits, "size", format!("is above max, which is {max}"))
}
