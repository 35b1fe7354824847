//! How a group says which machines it launches.

use aws_sdk_autoscaling::types::{AutoScalingGroup, LaunchTemplateSpecification};
use aws_sdk_ec2::types as ec2;

/// Groups with equal launches get the same machines.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Launch {
    pub configuration: Option<String>,
    pub template: Option<LaunchTemplate>,
    /// A mixed instances policy's types, which override the template's.
    pub types: Vec<String>,
    /// A mixed instances policy's requirements, which override the template's.
    pub requirements: Option<Requirements>,
    /// A mixed instances policy's image, which overrides the template's.
    pub image: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct LaunchTemplate {
    pub id: Option<String>,
    pub name: Option<String>,
    pub version: String,
}

/// The requirements that bear on a machine's size. Leaving out the others admits more types, so
/// the smallest match is still no larger than what AWS launches.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Requirements {
    pub cpus: Bounds,
    pub memory_mib: Bounds,
    accelerators: Bounds,
    accelerator_types: Vec<String>,
    accelerator_makers: Vec<String>,
    allowed_types: Option<Vec<String>>,
    excluded_types: Option<Vec<String>>,
    bare_metal: Option<String>,
    burstable: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Bounds {
    pub min: Option<i32>,
    pub max: Option<i32>,
}

/// Auto Scaling and EC2 each have their own copy of the type, with the same fields.
macro_rules! requirements_from {
    ($($source:ty),*) => {$(
        impl From<&$source> for Requirements {
            fn from(source: &$source) -> Self {
                let bounds = |range: Option<_>| {
                    range.map_or_else(Bounds::default, |(min, max)| Bounds { min, max })
                };
                let makers = source.accelerator_manufacturers().iter();
                let types = source.accelerator_types().iter();
                Self {
                    cpus: bounds(source.v_cpu_count().map(|it| (it.min, it.max))),
                    memory_mib: bounds(source.memory_mib().map(|it| (it.min, it.max))),
                    accelerators: bounds(source.accelerator_count().map(|it| (it.min, it.max))),
                    accelerator_types: types.map(ToString::to_string).collect(),
                    accelerator_makers: makers.map(ToString::to_string).collect(),
                    allowed_types: source.allowed_instance_types.clone(),
                    excluded_types: source.excluded_instance_types.clone(),
                    bare_metal: source.bare_metal().map(ToString::to_string),
                    burstable: source.burstable_performance().map(ToString::to_string),
                }
            }
        }
    )*};
}

requirements_from!(aws_sdk_autoscaling::types::InstanceRequirements, ec2::InstanceRequirements);

impl Requirements {
    /// How many NVIDIA GPUs every match has.
    pub fn gpus(&self) -> i32 {
        let required = self.accelerator_types == ["gpu"] && self.accelerator_makers == ["nvidia"];
        if required { self.accelerators.min.unwrap_or(1) } else { 0 }
    }

    pub fn to_request(&self) -> ec2::InstanceRequirementsRequest {
        fn names<T: for<'a> From<&'a str>>(names: &[String]) -> Option<Vec<T>> {
            (!names.is_empty()).then(|| names.iter().map(|name| name.as_str().into()).collect())
        }
        let Self { cpus, memory_mib, accelerators, .. } = *self;
        let cpus =
            ec2::VCpuCountRangeRequest::builder().min(cpus.min.unwrap_or(0)).set_max(cpus.max);
        let memory = ec2::MemoryMiBRequest::builder()
            .min(memory_mib.min.unwrap_or(0))
            .set_max(memory_mib.max);
        let count = ec2::AcceleratorCountRequest::builder()
            .set_min(accelerators.min)
            .set_max(accelerators.max);
        ec2::InstanceRequirementsRequest::builder()
            .v_cpu_count(cpus.build())
            .memory_mib(memory.build())
            .set_accelerator_count((accelerators != Bounds::default()).then(|| count.build()))
            .set_accelerator_types(names(&self.accelerator_types))
            .set_accelerator_manufacturers(names(&self.accelerator_makers))
            .set_allowed_instance_types(self.allowed_types.clone())
            .set_excluded_instance_types(self.excluded_types.clone())
            .set_bare_metal(self.bare_metal.as_deref().map(Into::into))
            .set_burstable_performance(self.burstable.as_deref().map(Into::into))
            .build()
    }
}

impl Launch {
    pub fn of(group: &AutoScalingGroup) -> Self {
        let mixed = group.mixed_instances_policy().and_then(|policy| policy.launch_template());
        let overrides = mixed.map(|mixed| mixed.overrides()).unwrap_or_default();
        let first = overrides.first();
        let template = first
            .and_then(|first| first.launch_template_specification())
            .or(mixed.and_then(|mixed| mixed.launch_template_specification()))
            .or(group.launch_template());
        Self {
            configuration: group.launch_configuration_name.clone(),
            template: template.map(LaunchTemplate::new),
            types: overrides.iter().filter_map(|it| it.instance_type.clone()).collect(),
            requirements: first.and_then(|first| first.instance_requirements()).map(Into::into),
            image: first.and_then(|first| first.image_id.clone()),
        }
    }
}

impl LaunchTemplate {
    fn new(source: &LaunchTemplateSpecification) -> Self {
        let id = source.launch_template_id.clone();
        let version = source.version().filter(|version| !version.is_empty());
        Self {
            // EC2 refuses a request that has both.
            name: source.launch_template_name.clone().filter(|_| id.is_none()),
            id,
            version: version.unwrap_or("$Default").to_owned(),
        }
    }
}
