//! The contract of every provider, for both kinds of scale set.

use async_trait::async_trait;
use bellows_core::provider::{GroupId, GroupSpec, Provider, ProviderFactory};
use bellows_provider_azure::Factory;
use bellows_testkit::conformance::{self, Ability, Cloud, Fault};
use serde_json::{Value, json};

use crate::harness::{Harness, flexible};

struct Sets {
    azure: Harness,
    kind: Value,
}

#[async_trait]
impl Cloud for Sets {
    fn lacks(&self) -> &[Ability] {
        &[]
    }

    async fn create_group(&self, spec: &GroupSpec) -> GroupId {
        self.azure.state().add(&spec.name, spec.min_size.into(), self.kind.clone());
        spec.name.as_str().into()
    }

    async fn provider(&self, groups: &[GroupSpec]) -> Provider {
        let mut settings = self.azure.settings(&[
            ("AZURE_ENABLE_VMSS_FLEX", "true"),
            ("AZURE_VMSS_CACHE_TTL", "1"),
            ("AZURE_VMSS_VMS_CACHE_TTL", "1"),
        ]);
        settings.groups = groups.to_vec();
        Factory.build(&settings).await.unwrap()
    }

    async fn settle(&self) {
        self.azure.state().settle();
    }

    async fn inject(&self, fault: Option<Fault>) {
        let mut azure = self.azure.state();
        azure.settle();
        azure.fault = fault;
    }
}

#[tokio::test]
async fn uniform_sets_conform() {
    conformance::run(&Sets { azure: Harness::empty().await, kind: json!({}) }).await;
}

#[tokio::test]
async fn flexible_sets_conform_with_a_capacity_that_drops_late() {
    let azure = Harness::empty().await;
    azure.state().late_capacity = true;
    conformance::run(&Sets { azure, kind: flexible() }).await;
}
