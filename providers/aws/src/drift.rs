//! Finds the instances that were not launched as their group would launch one now.
//!
//! Maintenance that is still far off counts too, so that its node is replaced within budgets and windows.

use std::collections::{HashMap, HashSet};

use aws_sdk_autoscaling::types::{
    Instance, InstanceRefreshStatus as Status, LaunchTemplateOverrides, LifecycleState,
};
use bellows_core::provider::{Drift, ProviderError};

use crate::cloud::Aws;
use crate::group::{Group, provider_id};
use crate::images::{Images, PARAMETER_PREFIX};
use crate::launch::{LATEST, LaunchTemplate, overrides};
use crate::sdk::{Sdk, pages, send};

/// The version that each of a group's launch templates stands for.
type Versions = HashMap<LaunchTemplate, i64>;

impl Aws {
    pub async fn drift(&self, name: &str) -> Result<Vec<Drift>, ProviderError> {
        let group = self.recent(name).await?;
        if self.outdated(&group).await?.is_empty() || self.sdk.is_rolling_out(&group).await? {
            return Ok(Vec::new());
        }
        // A refresh may change the group's template as it ends, so an earlier reading could make its
        // new instances look outdated.
        self.outdated(&self.read(name).await?).await
    }

    async fn outdated(&self, group: &Group) -> Result<Vec<Drift>, ProviderError> {
        if group.live() == 0 {
            return Ok(Vec::new());
        }
        let (versions, with_parameters) = self.versions(group).await?;
        let images = self.sdk.images(&group.name, with_parameters).await?;
        let drifts = group.source.instances().iter().filter_map(|instance| {
            let name = instance.instance_id()?;
            let id = provider_id(instance.availability_zone()?, name);
            let serves = instance.lifecycle_state() == Some(&LifecycleState::InService);
            let why = difference(group, instance, &versions)
                .or_else(|| other_image(group, instance, &images))
                .or_else(|| self.interruptions.as_ref()?.maintenance_of(name))?;
            (serves && group.is_live(&id)).then(|| Drift::new(id, why.into()))
        });
        Ok(drifts.collect())
    }

    /// Also gives the templates whose image is a Systems Manager parameter.
    async fn versions(
        &self,
        group: &Group,
    ) -> Result<(Versions, Vec<LaunchTemplate>), ProviderError> {
        let (mut versions, mut with_parameters) = (Versions::new(), Vec::new());
        for template in HashSet::<_>::from_iter(LaunchTemplate::all_of(&group.source, None)) {
            let (number, has_parameter) = self.version(&group.name, &template).await?;
            with_parameters.extend(has_parameter.then(|| template.clone()));
            versions.extend(number.map(|number| (template, number)));
        }
        if let Some(version) = group.launch.template.as_ref().and_then(|it| versions.get(it)) {
            self.templates.expect_version(&group.launch, *version);
        }
        Ok((versions, with_parameters))
    }

    /// Its number, and whether its image is a parameter. An alias is never taken from a cache, or an
    /// instance of a new version would look outdated.
    async fn version(
        &self,
        group: &str,
        template: &LaunchTemplate,
    ) -> Result<(Option<i64>, bool), ProviderError> {
        let read = async {
            let version = self.sdk.launch_template(group, template).await?;
            let image = version.launch_template_data().and_then(|it| it.image_id());
            Ok((version.version_number, image.is_some_and(|it| it.starts_with(PARAMETER_PREFIX))))
        };
        let Ok(number) = template.version.parse() else { return read.await };
        let has_parameter = async {
            let read = read.await.map(|(_, has_parameter)| has_parameter);
            read.or_else(|error| self.sdk.without_images(error).map(|()| false))
        };
        Ok((Some(number), self.has_parameter.get_or_load(template.clone(), has_parameter).await?))
    }
}

/// The overrides with which the group may launch this instance's type.
fn fitting<'a>(group: &'a Group, instance: &Instance) -> Vec<&'a LaunchTemplateOverrides> {
    let fits = |it: &&LaunchTemplateOverrides| {
        it.instance_type().is_none_or(|it| Some(it) == instance.instance_type())
    };
    overrides(&group.source).iter().filter(fits).collect()
}

/// How its launch template, launch configuration or type differs. `None` also if that cannot be told.
fn difference(group: &Group, instance: &Instance, versions: &Versions) -> Option<String> {
    let (source, kind) = (&group.source, instance.instance_type());
    if let Some(own) = instance.launch_configuration_name() {
        let is_current = source.launch_configuration_name() == Some(own);
        return (!is_current)
            .then(|| format!("the group no longer uses its launch configuration {own}"));
    }
    // An instance that was attached to the group has neither.
    let own = instance.launch_template()?;
    if fitting(group, instance).is_empty() && !overrides(source).is_empty() {
        return Some(format!("the group no longer launches its instance type {}", kind?));
    }
    let mut templates = LaunchTemplate::all_of(source, kind);
    templates.retain(|template| template.is_named_by(own));
    if templates.is_empty() {
        let name = own.launch_template_name().or(own.launch_template_id())?;
        return Some(format!("the group no longer uses its launch template {name}"));
    }
    let version: i64 = own.version()?.parse().ok()?;
    let is_current = |template: &LaunchTemplate| {
        // EC2's answers lag, so an instance may be ahead of the latest version.
        let is_ahead = |current: i64| template.version == LATEST && version > current;
        versions.get(template).is_none_or(|current| *current == version || is_ahead(*current))
    };
    let current = versions.get(templates.first()?).filter(|_| !templates.iter().any(is_current))?;
    Some(format!("its launch template is version {version}, and the group's is {current}"))
}

/// An override's image beats the launch template's.
fn other_image(group: &Group, instance: &Instance, images: &Images) -> Option<String> {
    instance.launch_template()?;
    let running = || Some(images.running.get(instance.instance_id()?)?.as_str());
    let (image, fitting) = (instance.image_id().or_else(running)?, fitting(group, instance));
    let wanted: Option<Vec<_>> = if fitting.iter().any(|it| it.image_id.is_some()) {
        fitting.iter().map(|it| it.image_id().filter(|it| it.starts_with("ami-"))).collect()
    } else {
        let templates = LaunchTemplate::all_of(&group.source, instance.instance_type());
        templates.iter().map(|it| images.wanted.get(it).map(String::as_str)).collect()
    };
    let current = *wanted.filter(|wanted| !wanted.contains(&image))?.first()?;
    Some(format!("its image is {image}, and the group's is {current}"))
}

impl Sdk {
    /// Whether an instance refresh or an EKS update is replacing the group's instances.
    async fn is_rolling_out(&self, group: &Group) -> Result<bool, ProviderError> {
        if let Some((cluster, name)) = group.tags.managed_group()
            && self.managed_group(&cluster, &name).await?.is_updating
        {
            return Ok(true);
        }
        self.is_refreshing(&group.name).await
    }

    pub async fn is_refreshing(&self, group: &str) -> Result<bool, ProviderError> {
        let refreshes = pages(|token| async move {
            let call = self.autoscaling.describe_instance_refreshes();
            let call = call.auto_scaling_group_name(group).set_next_token(token).send();
            let page = send("autoscaling:DescribeInstanceRefreshes", group, call).await?;
            Ok((page.instance_refreshes, page.next_token))
        });
        Ok(refreshes.await?.iter().any(|refresh| !is_over(refresh.status())))
    }
}

fn is_over(status: Option<&Status>) -> bool {
    use Status::{Cancelled, Failed, RollbackFailed, RollbackSuccessful, Successful};
    matches!(status, Some(Successful | Failed | Cancelled | RollbackSuccessful | RollbackFailed))
}
