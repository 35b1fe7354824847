//! Asks EC2 what a launch will give.

use aws_sdk_autoscaling::types::LaunchConfiguration;
use aws_sdk_ec2::operation::describe_launch_template_versions::builders::DescribeLaunchTemplateVersionsFluentBuilder;
use aws_sdk_ec2::types::{
    ArchitectureType, Filter, InstanceTypeInfo, LaunchTemplateVersion, VirtualizationType,
};
use bellows_core::provider::{ErrorKind, ProviderError};

use crate::images::PARAMETER_PREFIX;
use crate::launch::{Launch, LaunchTemplate};
use crate::machine::Machine;
use crate::requirements::Requirements;
use crate::sdk::{Sdk, pages, send};
use crate::type_names;

const TYPES_PER_CALL: usize = 100;

impl Machine {
    fn new(info: &InstanceTypeInfo) -> Option<Self> {
        let architectures = info.processor_info().map(|it| it.supported_architectures());
        let gpus = info.gpu_info().map(|it| it.gpus()).unwrap_or_default().iter();
        let nvidia = gpus.filter(|gpu| {
            gpu.manufacturer().is_some_and(|maker| maker.eq_ignore_ascii_case("nvidia"))
        });
        Some(Self {
            instance_type: Some(info.instance_type()?.to_string()),
            arm: architectures
                .and_then(<[_]>::first)
                .is_some_and(|it| it.as_str().starts_with("arm64")),
            cpus: info.v_cpu_info()?.default_v_cpus?,
            memory_mib: info.memory_info()?.size_in_mib?,
            gpus: nvidia.filter_map(|gpu| gpu.count).sum(),
            template_version: None,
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
            let version = self.launch_template(group, template).await?;
            let data = version.launch_template_data().ok_or_else(unknown)?;
            let machine = if let Some((required, image)) = launch.requirements_with(data) {
                self.smallest_match(group, &required, image).await?
            } else {
                let name = data.instance_type().ok_or_else(unknown)?.to_string();
                self.smallest(group, &[name]).await?.ok_or_else(unknown)?
            };
            return Ok(Machine { template_version: version.version_number, ..machine });
        } else {
            let name = launch.configuration.as_deref().ok_or_else(unknown)?;
            let configuration = self.launch_configuration(group, name).await?;
            vec![configuration.and_then(|it| it.instance_type).ok_or_else(unknown)?]
        };
        self.smallest(group, &types).await?.ok_or_else(unknown)
    }

    pub async fn launch_configuration(
        &self,
        group: &str,
        name: &str,
    ) -> Result<Option<LaunchConfiguration>, ProviderError> {
        let call = self.autoscaling.describe_launch_configurations();
        let call = call.launch_configuration_names(name).send();
        let reply = send("autoscaling:DescribeLaunchConfigurations", group, call).await?;
        Ok(reply.launch_configurations().first().cloned())
    }

    pub fn describe_version(
        &self,
        template: &LaunchTemplate,
    ) -> DescribeLaunchTemplateVersionsFluentBuilder {
        self.ec2
            .describe_launch_template_versions()
            .set_launch_template_id(template.id.clone())
            .set_launch_template_name(template.name.clone())
            .versions(&template.version)
    }

    pub async fn launch_template(
        &self,
        group: &str,
        template: &LaunchTemplate,
    ) -> Result<LaunchTemplateVersion, ProviderError> {
        let call = self.describe_version(template);
        let reply = send("ec2:DescribeLaunchTemplateVersions", group, call.send()).await?;
        reply.launch_template_versions().first().cloned().ok_or_else(|| {
            let version = &template.version;
            ProviderError::refused(format!(
                "the launch template of {group} has no version {version}"
            ))
        })
    }

    pub async fn describe_types(
        &self,
        group: &str,
        types: &[String],
    ) -> Result<Vec<Machine>, ProviderError> {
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
        Ok(machines)
    }

    /// The least of each resource among `types`, with the name and architecture of the first. It has
    /// no CPUs if EC2 refuses to tell and the names do not.
    async fn smallest(
        &self,
        group: &str,
        types: &[String],
    ) -> Result<Option<Machine>, ProviderError> {
        let machines = self.describe_types(group, types).await.or_else(|error| {
            let machines: Vec<_> = types.iter().map(|name| type_names::machine(name)).collect();
            if error.kind != ErrorKind::Refused && machines.iter().any(|it| it.cpus == 0) {
                return Err(error);
            }
            self.warnings.lost(
                "the sizes of instance types come from a built-in list, or from tags",
                &error,
            );
            Ok(machines)
        })?;
        let named = |name: &String| {
            machines.iter().find(|it| it.instance_type.as_ref() == Some(name)).cloned()
        };
        Ok(types.iter().filter_map(named).reduce(Machine::shrink_to))
    }

    pub async fn matching_types(
        &self,
        group: &str,
        required: &Requirements,
        architecture: &ArchitectureType,
    ) -> Result<Vec<String>, ProviderError> {
        let matches = pages(|token| async {
            let call = self
                .ec2
                .get_instance_types_from_instance_requirements()
                .architecture_types(architecture.clone())
                .virtualization_types(VirtualizationType::Hvm)
                .instance_requirements(required.0.clone())
                .set_next_token(token);
            let page =
                send("ec2:GetInstanceTypesFromInstanceRequirements", group, call.send()).await?;
            Ok((page.instance_types, page.next_token))
        });
        Ok(matches.await?.into_iter().filter_map(|it| it.instance_type).collect())
    }

    async fn smallest_match(
        &self,
        group: &str,
        required: &Requirements,
        image: &str,
    ) -> Result<Machine, ProviderError> {
        let architecture = self.architecture(group, image).await?;
        let arm = architecture == ArchitectureType::Arm64;
        let types = match self.matching_types(group, required, &architecture).await {
            Ok(types) => types,
            Err(error) if error.kind == ErrorKind::Throttled => return Err(error),
            Err(error) => {
                self.warnings.lost(
                    "a new node is expected to have only the minimums of its InstanceRequirements",
                    &error,
                );
                Vec::new()
            }
        };
        let smallest = self.smallest(group, &types).await?.filter(|it| it.cpus > 0);
        Ok(smallest.map_or(required.minimum(arm), |smallest| Machine {
            instance_type: smallest.instance_type.clone().filter(|_| types.len() == 1),
            arm,
            ..smallest
        }))
    }

    pub async fn architecture(
        &self,
        group: &str,
        image: &str,
    ) -> Result<ArchitectureType, ProviderError> {
        // Resolving a Systems Manager alias takes another right, and AWS's own spell it out.
        if image.starts_with(PARAMETER_PREFIX) {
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
