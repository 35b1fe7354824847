//! The catalog as a table. No field of a SKU says what it prices, so its description must.
//!
//! Google does not document the wording. It follows what open-source readers of the catalog match,
//! and a machine with a part that matches nothing gets an estimate instead of a wrong price.

use std::collections::HashMap;

use google_cloud_billing_v1::model::Sku;

const GB_IN_GIB: f64 = 1.073_741_824;
/// Google's month, for prices that are listed by the month.
const HOURS_IN_MONTH: f64 = 730.0;
/// Words that some descriptions have and others leave out.
const FILLERS: [&str; 7] = ["instance", "predefined", "amd", "arm", "nvidia", "tesla", "gpu"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Market {
    OnDemand,
    Spot,
}

/// Dollars an hour for one vCPU, GiB or GPU, by item and then by region.
#[derive(Default)]
pub struct Rates(HashMap<(Market, String), HashMap<String, f64>>);

impl Rates {
    pub fn add(&mut self, sku: &Sku) {
        let Some((key, rate)) = item(sku).zip(hourly_rate(sku)) else { return };
        let by_region = self.0.entry(key).or_default();
        for region in &sku.service_regions {
            // A few regions are listed under two names. The order of the pages must not decide.
            let known = by_region.entry(region.clone()).or_insert(rate);
            *known = known.max(rate);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, region: &str, market: Market, item: &str) -> Option<f64> {
        self.0.get(&(market, item_name(item)))?.get(region).copied()
    }
}

/// `n2d core` for `N2D AMD Instance Core`, and `t4` for `Nvidia Tesla T4 GPU` or `nvidia-tesla-t4`.
fn item_name(text: &str) -> String {
    let text = text.to_lowercase();
    let words = text.split([' ', '-']).filter(|word| !word.is_empty() && !FILLERS.contains(word));
    words.collect::<Vec<_>>().join(" ")
}

/// Any other word, such as `Reserved` or `Sole Tenancy`, stays in the name and so matches no machine.
fn item(sku: &Sku) -> Option<(Market, String)> {
    let usage = sku.category.as_ref()?.usage_type.as_str();
    if !["OnDemand", "Preemptible"].contains(&usage) {
        return None;
    }
    let text = sku.description.as_str();
    let text = text.split_once(" in ").map_or(text, |(item, _place)| item);
    let text = text.strip_suffix(" running").unwrap_or(text);
    // Some spot SKUs have the usage type `OnDemand`.
    let spot = (text.strip_prefix("Spot Preemptible "))
        .or_else(|| text.strip_suffix(" attached to Spot Preemptible VMs"));
    let is_spot = spot.is_some() || usage == "Preemptible";
    let market = if is_spot { Market::Spot } else { Market::OnDemand };
    Some((market, item_name(spot.unwrap_or(text))))
}

fn hourly_rate(sku: &Sku) -> Option<f64> {
    let expression = sku.pricing_info.last()?.pricing_expression.as_ref()?;
    // An earlier tier is a free allowance.
    let price = expression.tiered_rates.last()?.unit_price.as_ref()?;
    let factor = match expression.usage_unit.as_str() {
        "h" | "GiBy.h" => 1.0,
        "GBy.h" => GB_IN_GIB,
        "GiBy.mo" => 1.0 / HOURS_IN_MONTH,
        "GBy.mo" => GB_IN_GIB / HOURS_IN_MONTH,
        _ => return None,
    };
    let rate = (price.units as f64 + f64::from(price.nanos) / 1e9) * factor;
    (rate > 0.0 && price.currency_code == "USD").then_some(rate)
}
