//! Asks EC2 what a launch will give.

use aws_sdk_ec2::types::{
    ArchitectureType, Filter, InstanceTypeInfo, ResponseLaunchTemplateData, VirtualizationType,
};
use bellows_core::provider::{ErrorKind, ProviderError};

use crate::launch::{Launch, LaunchTemplate, Requirements};
use crate::sdk::{Sdk, pages, send};

const TYPES_PER_CALL: usize = 100;

/// What every machine of a launch has, at the least.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Machine {
    /// `None` if AWS chooses by requirements.
    pub instance_type: Option<String>,
    pub arm: bool,
    pub cpus: i32,
    pub memory_mib: i64,
    pub gpus: i32,
}

impl Machine {
    fn new(info: &InstanceTypeInfo) -> Option<Self> {
        let architectures = info.processor_info().map(|it| it.supported_architectures());
        let gpus = info.gpu_info().map(|it| it.gpus()).unwrap_or_default().iter();
        let nvidia = gpus.filter(|gpu| {
            gpu.manufacturer().is_some_and(|maker| maker.eq_ignore_ascii_case("nvidia"))
        });
        Some(Self {
            instance_type: Some(info.instance_type()?.to_string()),
            arm: architectures.and_then(<[_]>::first) == Some(&ArchitectureType::Arm64),
            cpus: info.v_cpu_info()?.default_v_cpus?,
            memory_mib: info.memory_info()?.size_in_mib?,
            gpus: nvidia.filter_map(|gpu| gpu.count).sum(),
        })
    }

    /// A pod must fit whichever type comes, or the machine is bought for nothing, again and again.
    fn shrink_to(self, other: Self) -> Self {
        Self {
            cpus: self.cpus.min(other.cpus),
            memory_mib: self.memory_mib.min(other.memory_mib),
            gpus: self.gpus.min(other.gpus),
            ..self
        }
    }
}

impl Sdk {
    pub async fn machine(&self, group: &str, launch: &Launch) -> Result<Machine, ProviderError> {
        let unknown =
            || ProviderError::refused(format!("{group} names no instance type that EC2 knows"));
        let types = if !launch.types.is_empty() {
            launch.types.clone()
        } else if let Some(template) = &launch.template {
            let data = self.launch_template(group, template).await?.ok_or_else(unknown)?;
            let requirements = launch.requirements.clone();
            if let Some(required) = requirements.or(data.instance_requirements().map(Into::into)) {
                let image = launch.image.as_deref().or(data.image_id()).unwrap_or_default();
                return self.smallest_match(group, &required, image).await;
            }
            vec![data.instance_type.ok_or_else(unknown)?.to_string()]
        } else {
            let name = launch.configuration.as_deref().ok_or_else(unknown)?;
            vec![self.configured_type(group, name).await?.ok_or_else(unknown)?]
        };
        self.smallest(group, &types).await?.ok_or_else(unknown)
    }

    async fn configured_type(
        &self,
        group: &str,
        name: &str,
    ) -> Result<Option<String>, ProviderError> {
        let call = self.autoscaling.describe_launch_configurations();
        let call = call.launch_configuration_names(name).send();
        let reply = send("autoscaling:DescribeLaunchConfigurations", group, call).await?;
        Ok(reply.launch_configurations().first().and_then(|it| it.instance_type.clone()))
    }

    async fn launch_template(
        &self,
        group: &str,
        template: &LaunchTemplate,
    ) -> Result<Option<ResponseLaunchTemplateData>, ProviderError> {
        let call = self
            .ec2
            .describe_launch_template_versions()
            .set_launch_template_id(template.id.clone())
            .set_launch_template_name(template.name.clone())
            .versions(&template.version);
        let reply = send("ec2:DescribeLaunchTemplateVersions", group, call.send()).await?;
        Ok(reply.launch_template_versions().first().and_then(|it| it.launch_template_data.clone()))
    }

    /// The least of each resource among `types`, with the name and architecture of the first.
    async fn smallest(
        &self,
        group: &str,
        types: &[String],
    ) -> Result<Option<Machine>, ProviderError> {
        let mut machines = Vec::new();
        for types in types.chunks(TYPES_PER_CALL) {
            let described = pages(|token| async move {
                // Unlike a list of names, a filter passes over a type that the region lacks.
                let filter =
                    Filter::builder().name("instance-type").set_values(Some(types.to_vec()));
                let call = self.ec2.describe_instance_types().filters(filter.build());
                let call = call.set_next_token(token).send();
                let page = send("ec2:DescribeInstanceTypes", group, call).await?;
                Ok((page.instance_types, page.next_token))
            });
            machines.extend(described.await?.iter().filter_map(Machine::new));
        }
        let named = |name: &String| {
            machines.iter().find(|it| it.instance_type.as_ref() == Some(name)).cloned()
        };
        Ok(types.iter().filter_map(named).reduce(Machine::shrink_to))
    }

    async fn smallest_match(
        &self,
        group: &str,
        required: &Requirements,
        image: &str,
    ) -> Result<Machine, ProviderError> {
        let architecture = self.architecture(group, image).await?;
        let arm = architecture == ArchitectureType::Arm64;
        let minimum = Machine {
            instance_type: None,
            arm,
            cpus: required.cpus.min.unwrap_or(0),
            memory_mib: required.memory_mib.min.unwrap_or(0).into(),
            gpus: required.gpus(),
        };
        let matches = pages(|token| async {
            let call = self
                .ec2
                .get_instance_types_from_instance_requirements()
                .architecture_types(architecture.clone())
                .virtualization_types(VirtualizationType::Hvm)
                .instance_requirements(required.to_request())
                .set_next_token(token);
            let page =
                send("ec2:GetInstanceTypesFromInstanceRequirements", group, call.send()).await?;
            Ok((page.instance_types, page.next_token))
        });
        let types: Vec<_> = match matches.await {
            Ok(matches) => matches.into_iter().filter_map(|it| it.instance_type).collect(),
            Err(error) if error.kind == ErrorKind::Throttled => return Err(error),
            Err(error) => {
                tracing::warn!(group, "taking the required minimums as a node's size: {error}");
                Vec::new()
            }
        };
        Ok(self.smallest(group, &types).await?.map_or(minimum, |smallest| Machine {
            instance_type: smallest.instance_type.clone().filter(|_| types.len() == 1),
            arm,
            ..smallest
        }))
    }

    async fn architecture(
        &self,
        group: &str,
        image: &str,
    ) -> Result<ArchitectureType, ProviderError> {
        // Resolving a Systems Manager alias takes another right, and AWS's own spell it out.
        if image.starts_with("resolve:ssm:") {
            let arm = image.contains("arm64");
            return Ok(if arm { ArchitectureType::Arm64 } else { ArchitectureType::X8664 });
        }
        let call = self.ec2.describe_images().image_ids(image).send();
        let reply = send("ec2:DescribeImages", group, call).await?;
        let architecture = reply.images().first().and_then(|image| image.architecture());
        architecture.map(|architecture| architecture.as_str().into()).ok_or_else(|| {
            ProviderError::refused(format!("the image {image:?} of {group} does not exist"))
        })
    }
}
