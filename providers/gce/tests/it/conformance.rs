//! The contract of every provider.

use async_trait::async_trait;
use bellows_core::provider::{GroupId, GroupSpec, Provider, ProviderFactory};
use bellows_provider_gce::Factory;
use bellows_testkit::conformance::{self, Ability, Cloud, Fault};

use crate::fake::ZONE;
use crate::harness::{Harness, group_id};

#[async_trait]
impl Cloud for Harness {
    fn lacks(&self) -> &[Ability] {
        &[]
    }

    async fn create_group(&self, spec: &GroupSpec) -> GroupId {
        self.state().add(ZONE, &spec.name, spec.min_size as usize);
        group_id(ZONE, &spec.name)
    }

    async fn provider(&self, groups: &[GroupSpec]) -> Provider {
        let by_url =
            |spec: &GroupSpec| GroupSpec { name: group_id(ZONE, &spec.name).to_string(), ..*spec };
        let mut settings = self.settings();
        settings.groups = groups.iter().map(by_url).collect();
        settings.flags.insert("gce-mig-instances-min-refresh-wait-time".into(), "200ms".into());
        Factory.build(&settings).await.unwrap()
    }

    async fn settle(&self) {
        self.state().settle();
    }

    async fn inject(&self, fault: Option<Fault>) {
        self.state().fault = fault;
    }
}

#[tokio::test]
async fn the_provider_conforms() {
    let gce = Harness::start(0).await;
    gce.state().page_size = 10;
    conformance::run(&gce).await;
}
