//! Amounts of CPU, memory and everything else that a node offers and a pod asks for.

use std::fmt;
use std::ops::{AddAssign, SubAssign};

use crate::quantity::{self, InvalidQuantity};
use crate::{Sym, api};

/// Amounts by resource name: CPU in millicores, the rest in whole units. Arithmetic saturates.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    /// Millicores.
    pub cpu: i64,
    /// Bytes.
    pub memory: i64,
    /// Bytes.
    pub ephemeral_storage: i64,
    /// Pod slots. A pod asks for one.
    pub pods: i64,
    /// Sorted by name, without zeros, so that equal amounts compare equal.
    extended: Vec<(Sym, i64)>,
}

impl Resources {
    /// Reads a Kubernetes resource list.
    pub fn from_api(list: &api::ResourceList) -> Result<Self, InvalidQuantity> {
        let mut resources = Self::default();
        for (name, amount) in list {
            resources.set_quantity(name, &amount.text)?;
        }
        Ok(resources)
    }

    /// Writes a Kubernetes resource list.
    pub fn to_api(&self) -> api::ResourceList {
        self.iter()
            .map(|(name, amount)| {
                (name.to_owned(), api::Quantity { text: Self::format(name, amount) })
            })
            .collect()
    }

    /// Writes an amount of the named resource as a Kubernetes quantity.
    pub fn format(name: &str, amount: i64) -> String {
        match name {
            "cpu" => quantity::format_milli(amount),
            "memory" | "ephemeral-storage" => quantity::format_bytes(amount),
            _ if name.starts_with("hugepages-") => quantity::format_bytes(amount),
            _ => amount.to_string(),
        }
    }

    /// The amount of a resource; zero if there is none.
    pub fn get(&self, name: &str) -> i64 {
        match name {
            "cpu" => self.cpu,
            "memory" => self.memory,
            "ephemeral-storage" => self.ephemeral_storage,
            "pods" => self.pods,
            _ => self
                .extended
                .iter()
                .find(|(known, _)| *known == name)
                .map_or(0, |(_, amount)| *amount),
        }
    }

    /// Sets the amount of a resource.
    pub fn set(&mut self, name: &str, amount: i64) {
        match name {
            "cpu" => self.cpu = amount,
            "memory" => self.memory = amount,
            "ephemeral-storage" => self.ephemeral_storage = amount,
            "pods" => self.pods = amount,
            _ => self.update_extended(&Sym::new(name), |_| amount),
        }
    }

    /// Sets the amount of a resource from a Kubernetes quantity.
    pub fn set_quantity(&mut self, name: &str, text: &str) -> Result<(), InvalidQuantity> {
        self.set(
            name,
            if name == "cpu" { quantity::parse_milli(text)? } else { quantity::parse(text)? },
        );
        Ok(())
    }

    /// Everything but the four resources that have a field: devices, huge pages and the like.
    pub fn extended(&self) -> &[(Sym, i64)] {
        &self.extended
    }

    /// The amount of an extended resource; faster than [`get`](Self::get).
    #[inline]
    pub fn extended_amount(&self, name: &Sym) -> i64 {
        self.extended.iter().find(|(known, _)| known == name).map_or(0, |(_, amount)| *amount)
    }

    /// Every amount that is not zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        [
            ("cpu", self.cpu),
            ("memory", self.memory),
            ("ephemeral-storage", self.ephemeral_storage),
            ("pods", self.pods),
        ]
        .into_iter()
        .filter(|(_, amount)| *amount != 0)
        .chain(self.extended.iter().map(|(name, amount)| (name.as_str(), *amount)))
    }

    /// Raises each amount to at least the one in `other`.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    /// Adds `other`, `times` over; a negative count subtracts.
    pub fn add_times(&mut self, other: &Self, times: i64) {
        self.combine(other, |own, theirs| own.saturating_add(theirs.saturating_mul(times)));
    }

    /// How many times `request` fits in these amounts.
    pub fn holds(&self, request: &Self) -> i64 {
        let fixed = [
            (self.cpu, request.cpu),
            (self.memory, request.memory),
            (self.ephemeral_storage, request.ephemeral_storage),
            (self.pods, request.pods),
        ];
        let extended =
            request.extended.iter().map(|(name, asked)| (self.extended_amount(name), *asked));
        let mut times = i64::MAX;
        for (free, asked) in fixed.into_iter().chain(extended).filter(|(_, asked)| *asked > 0) {
            if free < asked {
                return 0;
            }
            times = times.min(free / asked);
        }
        times
    }

    #[inline]
    fn combine(&mut self, other: &Self, merge: impl Fn(i64, i64) -> i64) {
        self.cpu = merge(self.cpu, other.cpu);
        self.memory = merge(self.memory, other.memory);
        self.ephemeral_storage = merge(self.ephemeral_storage, other.ephemeral_storage);
        self.pods = merge(self.pods, other.pods);
        for (name, theirs) in &other.extended {
            self.update_extended(name, |own| merge(own, *theirs));
        }
    }

    pub(crate) fn update_extended(&mut self, name: &Sym, update: impl FnOnce(i64) -> i64) {
        match self.extended.binary_search_by(|(known, _)| known.cmp(name)) {
            Ok(at) => match update(self.extended[at].1) {
                0 => drop(self.extended.remove(at)),
                amount => self.extended[at].1 = amount,
            },
            Err(at) => match update(0) {
                0 => {}
                amount => self.extended.insert(at, (name.clone(), amount)),
            },
        }
    }
}

impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }
}

impl SubAssign<&Self> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self
            .iter()
            .map(|(name, amount)| format!("{name}={}", Self::format(name, amount)))
            .collect();
        f.write_str(&parts.join(","))
    }
}

impl fmt::Debug for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
