//! The value of `--expander`.

use std::str::FromStr;

/// A way to choose between node groups.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expander {
    /// Any group.
    Random,
    /// The group that can take the most pending pods.
    MostPods,
    /// The group that needs the fewest nodes.
    LeastNodes,
    /// The node that would be left least idle.
    LeastWaste,
    /// The node that runs the most for its price.
    Price,
    /// The group that ranks highest in the priority ConfigMap.
    Priority,
    /// The groups that an outside service picks.
    Grpc,
}

const EXPANDERS: [(&str, Expander); 7] = [
    ("random", Expander::Random),
    ("most-pods", Expander::MostPods),
    ("least-nodes", Expander::LeastNodes),
    ("least-waste", Expander::LeastWaste),
    ("price", Expander::Price),
    ("priority", Expander::Priority),
    ("grpc", Expander::Grpc),
];

/// A chain of expanders, in which each breaks the ties of those before it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Expanders(pub(crate) Vec<Expander>);

impl Expanders {
    /// The one that decides, unless there is a tie.
    pub fn first(&self) -> Option<Expander> {
        self.0.first().copied()
    }

    /// Whether the chain has this expander.
    pub fn contains(&self, expander: Expander) -> bool {
        self.0.contains(&expander)
    }
}

/// The text is not a chain of expanders.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ExpanderError {
    /// No such expander.
    #[error("unknown expander {0:?}: choose from {names}", names = EXPANDERS.map(|(name, _)| name).join(", "))]
    Unknown(String),
    /// The same one twice.
    #[error("expander {0:?} is listed twice: list it once")]
    Repeated(String),
    /// Something follows `random`.
    #[error("expander {0:?} comes after random, which leaves no tie to break: put random last")]
    AfterRandom(String),
}

impl FromStr for Expanders {
    type Err = ExpanderError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut chain = Vec::new();
        for name in text.split(',') {
            let known = EXPANDERS.iter().find(|(known, _)| *known == name);
            let (_, expander) = *known.ok_or_else(|| ExpanderError::Unknown(name.to_owned()))?;
            if chain.contains(&expander) {
                return Err(ExpanderError::Repeated(name.to_owned()));
            }
            if chain.contains(&Expander::Random) {
                return Err(ExpanderError::AfterRandom(name.to_owned()));
            }
            chain.push(expander);
        }
        Ok(Self(chain))
    }
}
