//! Images that a launch template names through a Systems Manager parameter. Such an image changes
//! with no new version of the template.

use std::collections::HashMap;

use aws_sdk_ec2::types::Filter;
use bellows_core::provider::{ErrorKind, ProviderError};

use crate::launch::LaunchTemplate;
use crate::sdk::{Sdk, pages, send};

pub(crate) const PARAMETER_PREFIX: &str = "resolve:ssm:";
pub(crate) const UNSEEN: &str = "a new image behind a resolve:ssm: name is not seen as drift";
const PAGE_SIZE: i32 = 1000;

#[derive(Default)]
pub(crate) struct Images {
    /// By EC2 instance.
    pub running: HashMap<String, String>,
    /// What each launch template's parameter stands for.
    pub wanted: HashMap<LaunchTemplate, String>,
}

impl Sdk {
    /// None are known if the optional rights to read them are missing.
    pub async fn images(
        &self,
        group: &str,
        templates: Vec<LaunchTemplate>,
    ) -> Result<Images, ProviderError> {
        if templates.is_empty() {
            return Ok(Images::default());
        }
        let read = async {
            // In this order, no instance is newer than the parameter that it is compared with.
            let (running, mut wanted) = (self.running_images(group).await?, HashMap::new());
            for template in templates {
                let image = self.resolved_image(group, &template).await?;
                wanted.extend(image.map(|image| (template, image)));
            }
            Ok(Images { running, wanted })
        };
        read.await.or_else(|error| self.without_images(error).map(|()| Images::default()))
    }

    /// Passes over a refusal, which leaves the other kinds of drift to be found.
    pub fn without_images(&self, error: ProviderError) -> Result<(), ProviderError> {
        if error.kind != ErrorKind::Refused {
            return Err(error);
        }
        self.warnings.lost(UNSEEN, &error);
        Ok(())
    }

    /// By EC2 instance. The group's own list does not give them.
    pub async fn running_images(
        &self,
        group: &str,
    ) -> Result<HashMap<String, String>, ProviderError> {
        let reservations = pages(|token| async move {
            let members = Filter::builder().name("tag:aws:autoscaling:groupName").values(group);
            let call = self.ec2.describe_instances().filters(members.build());
            let call = call.max_results(PAGE_SIZE).set_next_token(token).send();
            let page = send("ec2:DescribeInstances", group, call).await?;
            Ok((page.reservations, page.next_token))
        });
        let instances = reservations.await?.into_iter().filter_map(|it| it.instances).flatten();
        Ok(instances.filter_map(|it| it.instance_id.zip(it.image_id)).collect())
    }

    /// EC2 reads the parameter on the caller's behalf, which takes `ssm:GetParameters`.
    pub async fn resolved_image(
        &self,
        group: &str,
        template: &LaunchTemplate,
    ) -> Result<Option<String>, ProviderError> {
        let call = self.describe_version(template).resolve_alias(true).send();
        let reply = send("ssm:GetParameters", group, call).await?;
        let version = reply.launch_template_versions().first();
        let image = version.and_then(|it| it.launch_template_data()?.image_id());
        Ok(image.filter(|it| it.starts_with("ami-")).map(str::to_owned))
    }
}
