//! The protocols: form fields in and XML out, or JSON both ways.

use bellows_testkit::conformance::Fault;

use super::account::{Account, Activity, Group, Template};
use super::{
    ACTIVITIES, Call, DESCRIBE, INSTANCES, PARAMETERS, PRODUCTS, RECEIVE, REFRESHES, RESIZE,
    SPOT_HISTORY, STATUS, TERMINATE, VERSIONS,
};

/// A status and a body.
pub type Reply = (u16, String);

/// Shorter than any page that is asked for, which AWS allows itself too.
const PAGE: usize = 7;

pub fn xml(name: &str, content: impl std::fmt::Display) -> String {
    format!("<{name}>{content}</{name}>")
}

fn list(name: &str, members: impl IntoIterator<Item = String>) -> String {
    xml(name, members.into_iter().map(|member| xml("member", member)).collect::<String>())
}

pub fn success(action: &str, result: &str) -> Reply {
    (200, xml(&format!("{action}Response"), xml(&format!("{action}Result"), result)))
}

pub fn ec2_reply(action: &str, result: &str) -> Reply {
    (200, xml(&format!("{action}Response"), result))
}

pub fn error(status: u16, code: &str, message: &str) -> Reply {
    (status, xml("ErrorResponse", xml("Error", xml("Code", code) + &xml("Message", message))))
}

fn ec2_error(status: u16, code: &str, message: &str) -> Reply {
    let error = xml("Code", code) + &xml("Message", message);
    (status, xml("Response", xml("Errors", xml("Error", error))))
}

pub fn json_error(status: u16, code: &str) -> Reply {
    (status, serde_json::json!({"__type": code, "message": "injected"}).to_string())
}

/// How an instance was launched, as its group describes it.
pub fn origin(instance_type: &str, template: &str, version: &str) -> String {
    let template = xml("LaunchTemplateId", template) + &xml("Version", version);
    xml("InstanceType", instance_type) + &xml("LaunchTemplate", template)
}

pub fn mixed_policy(types: &[&str], distribution: &str) -> String {
    let overrides = list("Overrides", types.iter().map(|name| xml("InstanceType", name)));
    let parts = xml("LaunchTemplate", overrides) + &xml("InstancesDistribution", distribution);
    xml("MixedInstancesPolicy", parts)
}

impl Call {
    /// Each service has its own way of saying that the role lacks a right.
    pub(super) fn denial(&self) -> Reply {
        const MESSAGE: &str = "The role is not authorized to perform this operation";
        let signature = self.headers["authorization"].to_str().unwrap();
        if signature.contains("/autoscaling/") {
            error(403, "AccessDenied", MESSAGE)
        } else if signature.contains("/ec2/") {
            ec2_error(403, "UnauthorizedOperation", MESSAGE)
        } else {
            let body = serde_json::json!({"__type": "AccessDeniedException", "message": MESSAGE});
            (if signature.contains("/pricing/") { 400 } else { 403 }, body.to_string())
        }
    }

    pub fn members(&self, prefix: &str) -> Vec<&str> {
        let member = |n| self.fields.get(&format!("{prefix}.{n}")).map(String::as_str);
        (1..).map_while(member).collect()
    }

    fn page(&self, name: &str, members: Vec<String>) -> Reply {
        let start = self.fields.get("NextToken").map_or(0, |token| token.parse().unwrap());
        let more = (start + PAGE < members.len()).then(|| xml("NextToken", start + PAGE));
        let page = list(name, members.into_iter().skip(start).take(PAGE));
        success(&self.action, &(page + &more.unwrap_or_default()))
    }

    fn admits(&self, group: &Group) -> bool {
        let field = |n, name| self.fields.get(&format!("Filters.member.{n}.{name}"));
        let mut filters = (1..).map_while(|n| field(n, "Name").zip(field(n, "Values.member.1")));
        filters.all(|(name, wanted)| {
            group.tags.iter().any(|(key, value)| match name.strip_prefix("tag:") {
                Some(name) => key == name && value == wanted,
                None => name == "tag-key" && key == wanted,
            })
        })
    }
}

impl Account {
    pub fn answer(&mut self, call: &Call) -> Reply {
        let is_write = [RESIZE, TERMINATE].contains(&call.action.as_str());
        match self.fault {
            Some(Fault::Outage) => error(503, "ServiceUnavailable", "try again"),
            Some(Fault::LostReply) if is_write => {
                self.fault = None;
                self.apply(call);
                error(500, "InternalFailure", "try again")
            }
            _ => self.apply(call),
        }
    }

    fn apply(&mut self, call: &Call) -> Reply {
        let field = |name: &str| call.fields[name].as_str();
        match call.action.as_str() {
            DESCRIBE => self.describe_groups(call),
            ACTIVITIES => match self.groups.get(field("AutoScalingGroupName")) {
                Some(it) => call.page("Activities", it.activities.iter().rev().map(tell).collect()),
                None => error(400, "ValidationError", "AutoScalingGroup name not found"),
            },
            RESIZE => self
                .resize(field("AutoScalingGroupName"), field("DesiredCapacity").parse().unwrap()),
            TERMINATE => self
                .terminate(field("InstanceId"), field("ShouldDecrementDesiredCapacity") == "true"),
            "DescribeAutoScalingInstances" => self.describe_instances(call),
            REFRESHES => {
                let statuses = self.groups[field("AutoScalingGroupName")].refreshes.iter();
                call.page("InstanceRefreshes", statuses.map(|it| xml("Status", it)).collect())
            }
            "DescribeLaunchConfigurations" => call.page("LaunchConfigurations", Vec::new()),
            VERSIONS => self.describe_version(call),
            INSTANCES => self.describe_images_of_instances(call),
            STATUS => self.describe_events(call),
            PRODUCTS => self.get_products(call),
            SPOT_HISTORY => self.spot_history(call),
            "GetQueueUrl" | RECEIVE | "DeleteMessage" => self.queue.answer(call),
            "DescribeInstanceTypes" => {
                let types: String = call.members("Filter.1.Value").into_iter().map(size).collect();
                ec2_reply(&call.action, &xml("instanceTypeSet", types))
            }
            _ => error(400, "InvalidAction", &call.action),
        }
    }

    fn describe_groups(&self, call: &Call) -> Reply {
        let names = call.members("AutoScalingGroupNames.member");
        let limit = call.fields.get("MaxRecords").map_or(50, |limit| limit.parse().unwrap());
        if names.len() > limit.min(100) {
            return error(400, "ValidationError", "too many names");
        }
        let chosen = self.groups.iter().filter(|(name, group)| {
            (names.is_empty() || names.contains(&name.as_str())) && call.admits(group)
        });
        call.page("AutoScalingGroups", chosen.map(|(name, group)| describe(name, group)).collect())
    }

    fn describe_version(&self, call: &Call) -> Reply {
        let mut templates = self.groups.values().map(|group| &group.template);
        let Some(template) = templates.find(|it| it.id == call.fields["LaunchTemplateId"]) else {
            return ec2_error(400, "InvalidLaunchTemplateId.NotFound", "It does not exist");
        };
        let number = xml("versionNumber", template.number(&call.fields["LaunchTemplateVersion.1"]));
        let resolves = call.fields.get("ResolveAlias").is_some_and(|it| it == "true");
        let image = match template.parameter {
            None => "ami-1",
            Some(_) if !resolves => "resolve:ssm:/golden",
            Some(_) if self.denied.contains(&PARAMETERS) => return call.denial(),
            Some(image) => image,
        };
        let mut data = xml("imageId", image) + &template.data;
        if !data.contains("<instanceType>") && !data.contains("<instanceRequirements>") {
            data += &xml("instanceType", "m5.large");
        }
        let version = xml("item", number + &xml("launchTemplateData", data));
        ec2_reply(&call.action, &xml("launchTemplateVersionSet", version))
    }

    /// One reservation a page.
    fn describe_images_of_instances(&self, call: &Call) -> Reply {
        assert_eq!(call.fields["Filter.1.Name"], "tag:aws:autoscaling:groupName");
        let images = &self.groups[&call.fields["Filter.1.Value.1"]].images;
        let at = call.fields.get("NextToken").map_or(0, |token| token.parse().unwrap());
        let reservation = images.iter().nth(at).map(|(id, image)| {
            let instance = xml("item", xml("instanceId", id) + &xml("imageId", image));
            xml("item", xml("instancesSet", instance))
        });
        let more = (at + 1 < images.len()).then(|| xml("nextToken", at + 1));
        let page = xml("reservationSet", reservation.unwrap_or_default());
        ec2_reply(&call.action, &(page + &more.unwrap_or_default()))
    }

    /// One instance a page.
    fn describe_events(&self, call: &Call) -> Reply {
        const CODE: &str = "instance-retirement";
        assert_eq!(call.fields["Filter.1.Name"], "event.code");
        assert!(call.members("Filter.1.Value").contains(&CODE));
        let at: usize = call.fields.get("NextToken").map_or(0, |token| token.parse().unwrap());
        let status = self.events.get(at).map(|(id, description, start)| {
            let event =
                [xml("code", CODE), xml("description", description), xml("notBefore", start)];
            xml("item", xml("instanceId", id) + &xml("eventsSet", xml("item", event.concat())))
        });
        let more = (at + 1 < self.events.len()).then(|| xml("nextToken", at + 1));
        let page = xml("instanceStatusSet", status.unwrap_or_default());
        ec2_reply(&call.action, &(page + &more.unwrap_or_default()))
    }

    fn describe_instances(&self, call: &Call) -> Reply {
        let wanted = call.members("InstanceIds.member");
        let all = self.groups.values().flat_map(|group| {
            let warm = group.warm_pool.iter().map(|id| (id.clone(), "Warmed:Running"));
            group.instances.iter().cloned().chain(warm)
        });
        let found = all.filter(|(id, _)| wanted.contains(&id.as_str()));
        let found = found.map(|(id, state)| xml("InstanceId", id) + &xml("LifecycleState", state));
        success(&call.action, &list("AutoScalingInstances", found))
    }
}

fn describe(name: &str, group: &Group) -> String {
    let instances = group.instances.iter().map(|(id, state)| {
        let zone = xml("AvailabilityZone", group.zones[0]);
        let origin = group.origins.get(id).map_or("", String::as_str);
        xml("InstanceId", id) + &zone + &xml("LifecycleState", state) + origin
    });
    let Template { id, version, .. } = &group.template;
    let names = xml("LaunchTemplateId", id) + &xml("LaunchTemplateName", "one");
    let version = if version.is_empty() { String::new() } else { xml("Version", version) };
    [
        xml("AutoScalingGroupName", name),
        xml("MinSize", group.min),
        xml("DesiredCapacity", group.desired),
        xml("MaxSize", group.max),
        if id.is_empty() { String::new() } else { xml("LaunchTemplate", names + &version) },
        list("AvailabilityZones", group.zones.iter().map(ToString::to_string)),
        list("Instances", instances),
        list("Tags", group.tags.iter().map(|(key, value)| xml("Key", key) + &xml("Value", value))),
        group.extra.clone(),
    ]
    .concat()
}

fn tell(activity: &Activity) -> String {
    let Activity { status, description, start } = activity;
    [
        xml("Description", description),
        xml("StartTime", format!("{start:.3}")),
        xml("StatusCode", status),
        xml("StatusMessage", format!("{status}: InsufficientInstanceCapacity")),
    ]
    .concat()
}

/// A `large` has 2 CPUs and 8 GiB, and any other type twice that.
fn size(name: &str) -> String {
    let cpus = if name.ends_with(".large") { 2 } else { 4 };
    let memory = xml("memoryInfo", xml("sizeInMiB", cpus * 4096));
    xml("item", xml("instanceType", name) + &xml("vCpuInfo", xml("defaultVCpus", cpus)) + &memory)
}
