//! Tries each kind of read that the groups and the settings need, and names its IAM action.

use std::sync::Arc;

use bellows_core::provider::{AccessCheck, Features, ProviderError};
use futures::{StreamExt, stream};

use crate::cloud::{Aws, PARALLEL_READS};
use crate::config::Queue;
use crate::group::Group;
use crate::images::{PARAMETER_PREFIX, UNSEEN};
use crate::interruptions::{FORGOTTEN, RECEIVE, STATUS};
use crate::prices::Products;
use crate::requirements::Requirements;

const NO_TEMPLATE: &str = "empty groups do not grow";
const NO_NOTICES: &str = "no node is drained ahead of an interruption";
/// A type that no group needs to have: the right does not depend on it.
const ANY_TYPE: &str = "m5.large";

/// One check for each right: the first that failed, if any did.
#[derive(Default)]
struct Checks(Vec<AccessCheck>);

impl Checks {
    fn optional<T>(
        &mut self,
        right: &str,
        if_missing: &'static str,
        result: Result<T, ProviderError>,
    ) -> Option<T> {
        let outcome = result.as_ref().map(drop).map_err(Clone::clone);
        self.add(AccessCheck::optional(right, if_missing, outcome));
        result.ok()
    }

    fn add(&mut self, check: AccessCheck) {
        match self.0.iter_mut().find(|known| known.right == check.right) {
            Some(known) if known.result.is_ok() => *known = check,
            Some(_) => {}
            None => self.0.push(check),
        }
    }
}

impl Aws {
    pub async fn access(&self, features: Features) -> Vec<AccessCheck> {
        let (groups, listed) = match self.read_all().await {
            Ok(reading) => {
                let problem = reading.listing.unreadable.into_iter().next();
                (reading.groups, problem.map_or(Ok(()), |(_, error)| Err(error)))
            }
            Err(error) => (Vec::new(), Err(error)),
        };
        let mut checks =
            Checks(vec![AccessCheck::required("autoscaling:DescribeAutoScalingGroups", listed)]);
        let (account, prices, queue, of_groups) = tokio::join!(
            self.try_account(&groups, features),
            self.try_prices(),
            self.try_queue(),
            self.try_groups(&groups, features),
        );
        let all = [account].into_iter().chain(of_groups).chain([prices, queue]);
        all.flat_map(|it| it.0).for_each(|check| checks.add(check));
        checks.0
    }

    /// IAM cannot limit these reads to some groups, so one group stands for all.
    async fn try_account(&self, groups: &[Arc<Group>], features: Features) -> Checks {
        let (mut checks, sdk) = (Checks::default(), &self.sdk);
        let Some(Group { name, .. }) = groups.first().map(Arc::as_ref) else { return checks };
        checks.optional(
            "autoscaling:DescribeScalingActivities",
            "a failed launch is noticed only when it times out",
            sdk.activities(name).await,
        );
        checks.optional(
            "autoscaling:DescribeAutoScalingInstances",
            "an instance that left its group is taken to be gone",
            sdk.describe_instances(name, &["i-00000000000000000"]).await,
        );
        checks.optional(
            "ec2:DescribeInstanceTypes",
            "the sizes of instance types come from a built-in list, or from tags",
            sdk.describe_types(name, &[ANY_TYPE.to_owned()]).await,
        );
        if features.drift {
            let right = "autoscaling:DescribeInstanceRefreshes";
            checks.optional(right, "drift is not detected", sdk.is_refreshing(name).await);
        }
        checks
    }

    async fn try_groups(&self, groups: &[Arc<Group>], features: Features) -> Vec<Checks> {
        let tries: Vec<_> = groups.iter().map(|group| self.try_group(group, features)).collect();
        stream::iter(tries).buffered(PARALLEL_READS).collect().await
    }

    async fn try_group(&self, group: &Group, features: Features) -> Checks {
        let (mut checks, sdk, Group { name, launch, .. }) = (Checks::default(), &self.sdk, group);
        if let Some((cluster, managed)) = group.tags.managed_group() {
            checks.optional(
                "eks:DescribeNodegroup",
                "a managed node group has only the labels and taints of its tags, and no drift",
                sdk.managed_group(&cluster, &managed).await,
            );
        }
        if let Some(configuration) = &launch.configuration {
            let found = sdk.launch_configuration(name, configuration).await;
            checks.optional("autoscaling:DescribeLaunchConfigurations", NO_TEMPLATE, found);
        }
        let Some(template) = &launch.template else { return checks };
        let version = checks.optional(
            "ec2:DescribeLaunchTemplateVersions",
            "a group with a launch template may not grow from zero, and may have no price or drift",
            sdk.launch_template(name, template).await,
        );
        let Some(data) = version.and_then(|it| it.launch_template_data) else { return checks };
        if features.drift && data.image_id().is_some_and(|it| it.starts_with(PARAMETER_PREFIX)) {
            checks.optional("ec2:DescribeInstances", UNSEEN, sdk.running_images(name).await);
            checks.optional("ssm:GetParameters", UNSEEN, sdk.resolved_image(name, template).await);
        }
        if let Some((required, image)) = launch.requirements_with(&data) {
            self.try_requirements(name, &required, image, &mut checks).await;
        }
        checks
    }

    async fn try_requirements(
        &self,
        group: &str,
        required: &Requirements,
        image: &str,
        checks: &mut Checks,
    ) {
        let architecture = self.sdk.architecture(group, image).await;
        let architecture = if image.starts_with(PARAMETER_PREFIX) {
            architecture.ok()
        } else {
            checks.optional("ec2:DescribeImages", NO_TEMPLATE, architecture)
        };
        let architecture = architecture.unwrap_or_else(|| "x86_64".into());
        checks.optional(
            "ec2:GetInstanceTypesFromInstanceRequirements",
            "a new node is expected to have only the minimums of its InstanceRequirements",
            self.sdk.matching_types(group, required, &architecture).await,
        );
    }

    async fn try_prices(&self) -> Checks {
        let (mut checks, sdk) = (Checks::default(), &self.sdk);
        let products = Products { types: vec![ANY_TYPE.to_owned()], windows: false };
        let (on_demand, spot) =
            tokio::join!(sdk.on_demand_prices(&products, &sdk.region), sdk.spot_prices(&products));
        checks.optional("pricing:GetProducts", "on-demand prices are estimated", on_demand);
        checks.optional("ec2:DescribeSpotPriceHistory", "spot prices are estimated", spot);
        checks
    }

    async fn try_queue(&self) -> Checks {
        let mut checks = Checks::default();
        let url = match self.interruptions.as_ref().map(|it| &it.queue) {
            None => None,
            Some(Queue::Url(url)) => Some(url.clone()),
            Some(named) => {
                checks.optional("sqs:GetQueueUrl", NO_NOTICES, self.sdk.queue_url(named).await)
            }
        };
        if let Some(url) = url {
            checks.optional(RECEIVE, NO_NOTICES, self.sdk.peek(&url).await);
        }
        if self.interruptions.is_some() {
            checks.optional(STATUS, FORGOTTEN, self.sdk.scheduled_maintenance().await);
        }
        checks
    }
}
