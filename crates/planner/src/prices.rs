//! What resources are worth, where no one has said.

use bellows_core::{Resources, Sym, keys};

// Hourly list prices of a general-purpose cloud machine, in dollars. Only their ratios affect a choice.
const PER_CORE: f64 = 0.033_174;
const PER_GIB: f64 = 0.004_446;
const PER_GPU: f64 = 0.7;

/// A price for each resource, so that amounts of different ones can be added up.
#[derive(Default)]
pub(crate) struct Tariff {
    scarce: Vec<(Sym, f64)>,
}

impl Tariff {
    /// A tariff that also values devices which are wanted, or which only some of these machines have.
    /// The most that any one machine has of such a device is worth as much as its CPU and memory.
    pub(crate) fn for_machines<'a>(
        machines: impl Iterator<Item = &'a Resources> + Clone,
        is_wanted: impl Fn(&Sym) -> bool,
    ) -> Self {
        let mut tariff = Self::default();
        for (name, _) in machines.clone().flat_map(Resources::extended) {
            let amounts = machines.clone().map(|machine| (machine.extended_amount(name), machine));
            let is_known = is_gpu(name) || tariff.scarce.iter().any(|(known, _)| known == name);
            if !is_known
                && (is_wanted(name) || amounts.clone().any(|(amount, _)| amount == 0))
                && let Some((amount, machine)) = amounts.max_by_key(|(amount, _)| *amount)
            {
                tariff.scarce.push((name.clone(), cpu_and_memory(machine) / amount.max(1) as f64));
            }
        }
        tariff
    }

    /// What these amounts are worth for an hour.
    pub(crate) fn value(&self, amounts: &Resources) -> f64 {
        let unit_price = |name: &Sym| match self.scarce.iter().find(|(known, _)| known == name) {
            Some((_, price)) => *price,
            None if is_gpu(name) => PER_GPU,
            None => 0.0,
        };
        let devices =
            amounts.extended().iter().map(|(name, amount)| unit_price(name) * *amount as f64);
        cpu_and_memory(amounts) + devices.sum::<f64>()
    }
}

fn is_gpu(name: &Sym) -> bool {
    keys::GPUS.contains(&name.as_str())
}

fn cpu_and_memory(amounts: &Resources) -> f64 {
    amounts.cpu as f64 / 1000.0 * PER_CORE + amounts.memory as f64 / f64::from(1 << 30) * PER_GIB
}
