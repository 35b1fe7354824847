//! Where a release of the scheduler departs from what the API describes.

use bellows_core::pod::{AffinityTerm, HostPort};
use bellows_core::{Labels, Selector};

/// The minor version of Kubernetes. If it is not known, there are no departures.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Release(Option<u32>);

impl Release {
    /// Finds the version in text such as `v1.34.3-eks-1a2b3c`.
    pub fn parse(text: &str) -> Self {
        let minor = || text.split_once("v1.")?.1.split('.').next()?.parse().ok();
        Self(minor())
    }

    /// Before 1.34, the host ports of sidecars were overlooked.
    pub fn sees(self, port: &HostPort) -> bool {
        !port.of_sidecar || self.0.is_none_or(|minor| minor >= 34)
    }

    /// A term of the pod that is being scheduled, as the scheduler applies it. 1.34 also tries its
    /// namespace selector on no labels at all, so one of `NotIn` and `DoesNotExist` selects everything.
    pub fn own_term(self, term: &AffinityTerm) -> AffinityTerm {
        let mut term = term.clone();
        if self.0 == Some(34)
            && let Some(selector) = &mut term.namespace_selector
            && selector.matches(&Labels::default())
        {
            *selector = Selector::default();
        }
        term
    }
}
