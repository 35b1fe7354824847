//! The flags that belong to one provider, whether or not it is compiled in.

use bellows_core::provider::{FlagKind, ProviderFlag};

use crate::PROVIDERS;

/// A provider's own flag.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Flag {
    /// The provider that it belongs to. It has no effect on another.
    pub provider: &'static str,
    /// The flag. That of an absent provider is never `implemented`.
    pub flag: ProviderFlag,
}

/// Cluster Autoscaler accepts these with any provider, so existing command lines may hold them.
const ALWAYS_ACCEPTED: [(&str, &str, FlagKind); 9] = [
    ("aws", "aws-use-static-instance-list", FlagKind::Bool),
    ("clusterapi", "clusterapi-cloud-config-authoritative", FlagKind::Bool),
    ("gce", "bulk-mig-instances-listing-enabled", FlagKind::Bool),
    ("gce", "cloud-provider-gce-l7lb-src-cidrs", FlagKind::Text),
    ("gce", "cloud-provider-gce-lb-src-cidrs", FlagKind::Text),
    ("gce", "gce-concurrent-refreshes", FlagKind::Integer),
    ("gce", "gce-expander-ephemeral-storage-support", FlagKind::Bool),
    ("gce", "gce-mig-instances-min-refresh-wait-time", FlagKind::Duration),
    ("gce", "regional", FlagKind::Bool),
];

/// The flags of all providers, absent ones included, each name once.
pub fn flags() -> Vec<Flag> {
    let mut flags: Vec<_> = PROVIDERS
        .iter()
        .flat_map(|factory| {
            factory.flags().iter().map(|&flag| Flag { provider: factory.name(), flag })
        })
        .collect();
    for (provider, name, kind) in ALWAYS_ACCEPTED {
        if flags.iter().all(|known| known.flag.name != name) {
            let help = "No provider in this binary reads it";
            let flag = ProviderFlag { name, kind, default: "", help, implemented: false };
            flags.push(Flag { provider, flag });
        }
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_build_accepts_each_flag_once_and_with_the_same_kind() {
        let flags = flags();
        for (provider, name, kind) in ALWAYS_ACCEPTED {
            let found = flags.iter().filter(|known| known.flag.name == name);
            let found: Vec<_> = found.map(|known| (known.provider, known.flag.kind)).collect();
            assert_eq!(found, [(provider, kind)], "{name}");
        }
    }
}
