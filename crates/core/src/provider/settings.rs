//! The command line, as a provider sees it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

use super::{BalancingSettings, GroupOptions, ProviderError};

/// The flags that providers read.
#[derive(Debug, Clone, Default)]
pub struct ProviderSettings {
    /// `--cloud-config`.
    pub cloud_config: Option<PathBuf>,
    /// `--kubeconfig`; `None` means the pod's own service account.
    pub kubeconfig: Option<PathBuf>,
    /// The further files of `$KUBECONFIG`, which add to that one.
    pub more_kubeconfigs: Vec<PathBuf>,
    /// `--context`; `None` means the kubeconfig's current one.
    pub context: Option<String>,
    /// `--namespace`.
    pub namespace: String,
    /// `--cluster-name`.
    pub cluster_name: String,
    /// `--user-agent`.
    pub user_agent: String,
    /// Each `--nodes`.
    pub groups: Vec<GroupSpec>,
    /// Each `--node-group-auto-discovery`.
    pub discovery: Vec<String>,
    /// The flags that say which groups are alike.
    pub balancing: BalancingSettings,
    /// The flags that a group's options override, every one of them set.
    pub default_options: GroupOptions,
    /// The provider's own flags that were given, by name, already checked against their kind.
    pub flags: BTreeMap<String, String>,
    /// The environment. Providers read it from here, so that tests can set it.
    pub env: Environment,
}

/// Environment variables. Their values are never printed.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// The value of a variable, unless it is unset or blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(variables: I) -> Self {
        Self(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

impl ProviderSettings {
    /// Whether one of the provider's own boolean flags was given as true.
    pub fn is_set(&self, flag: &str) -> bool {
        self.flags.get(flag).and_then(|value| parse_bool(value)).unwrap_or(false)
    }
}

/// Reads a boolean as Go does.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// A flag that only one provider reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProviderFlag {
    /// The name, without dashes in front.
    pub name: &'static str,
    /// The kind of value.
    pub kind: FlagKind,
    /// The default, for the help text.
    pub default: &'static str,
    /// What it does, or why it has no effect.
    pub help: &'static str,
    /// Whether it has an effect. If not, it is accepted with a warning.
    pub implemented: bool,
}

impl ProviderFlag {
    /// A flag that has an effect. Unlike `Default`, this can be called in a constant.
    pub const fn new(
        name: &'static str,
        kind: FlagKind,
        default: &'static str,
        help: &'static str,
    ) -> Self {
        Self { name, kind, default, help, implemented: true }
    }
}

/// The kind of a flag's value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FlagKind {
    /// True or false.
    Bool,
    /// A whole number.
    Integer,
    /// A Go duration.
    Duration,
    /// Any text.
    Text,
}

/// A value of `--nodes`: `min:max:name`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct GroupSpec {
    /// The smallest size allowed.
    pub min_size: u32,
    /// The largest size allowed.
    pub max_size: u32,
    /// The group's name, which may hold colons.
    pub name: String,
}

impl FromStr for GroupSpec {
    type Err = ProviderError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut parts = text.splitn(3, ':');
        let mut size = || parts.next().and_then(|part| part.parse().ok());
        match (size(), size(), parts.next()) {
            (Some(min_size), Some(max_size), Some(name))
                if min_size <= max_size && !name.is_empty() =>
            {
                Ok(Self { min_size, max_size, name: name.to_owned() })
            }
            _ => Err(ProviderError::config(format!(
                "{text:?} is not MIN:MAX:NAME with MIN at most MAX, such as 0:10:workers"
            ))),
        }
    }
}
