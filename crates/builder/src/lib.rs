//! The one place where providers and plugins are registered.
//!
//! To add one, give it an optional dependency and a feature in this crate's manifest, forward that
//! feature from the binary's, and add it to a list below.

mod flags;
mod pools;
mod select;

use bellows_core::Filter;
use bellows_core::provider::ProviderFactory;

pub use flags::{Flag, flags};
pub use pools::POOL_LABELS;
pub use select::{SelectError, build, select};

/// The providers that are compiled in. Each one's feature has its name.
pub const PROVIDERS: &[&dyn ProviderFactory] = &[
    #[cfg(feature = "aws")]
    &bellows_provider_aws::Factory,
    #[cfg(feature = "azure")]
    &bellows_provider_azure::Factory,
    #[cfg(feature = "clusterapi")]
    &bellows_provider_clusterapi::Factory,
    #[cfg(feature = "externalgrpc")]
    &bellows_provider_externalgrpc::Factory,
    #[cfg(feature = "gce")]
    &bellows_provider_gce::Factory,
    #[cfg(feature = "kwok")]
    &bellows_provider_kwok::Factory,
];

/// New instances of the scheduler filters that are compiled in.
pub fn filters() -> Vec<Box<dyn Filter>> {
    vec![
        #[cfg(feature = "placement-policy")]
        Box::new(bellows_placement_policy::PlacementPolicyFilter::default()),
    ]
}
