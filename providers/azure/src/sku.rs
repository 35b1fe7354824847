//! What a VM size holds.

use std::collections::HashMap;
use std::time::Duration;

use bellows_core::provider::ProviderError;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::arm::Arm;
use crate::arm::model::ResourceSku;

const KEEP_LIST: Duration = Duration::from_secs(6 * 60 * 60);
const KEEP_ERROR: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Size {
    pub cpus: u16,
    pub gibibytes: f64,
    pub nvidia_gpus: u16,
    pub arm: bool,
}

type Sizes = Result<HashMap<String, Size>, ProviderError>;

/// Each location's sizes by lower-case name, and when to read them again.
#[derive(Default)]
pub struct Catalog(Mutex<HashMap<String, (Instant, Sizes)>>);

impl Catalog {
    pub async fn size(&self, arm: &Arm, location: &str, name: &str) -> Result<Size, ProviderError> {
        let mut locations = self.0.lock().await;
        let sizes = match locations.get(location) {
            Some((expiry, sizes)) if *expiry > Instant::now() => sizes,
            _ => {
                let sizes = read(arm, location).await;
                let expiry = Instant::now() + if sizes.is_ok() { KEEP_LIST } else { KEEP_ERROR };
                &locations.entry(location.to_owned()).insert_entry((expiry, sizes)).into_mut().1
            }
        };
        let key = name.to_lowercase();
        let plain = key.trim_end_matches("_promo");
        let listed = sizes.iter().find_map(|sizes| sizes.get(&key).or(sizes.get(plain)));
        listed.copied().or_else(|| from_name(plain)).ok_or_else(|| match sizes {
            Ok(_) => ProviderError::refused(format!("{location} has no VM size {name:?}")),
            Err(error) => error.clone(),
        })
    }
}

async fn read(arm: &Arm, location: &str) -> Sizes {
    let skus = arm.skus(location).await;
    let skus = skus.map_err(|error| error.during(format!("listing VM sizes in {location}")))?;
    let vms = skus.iter().filter(|sku| sku.resource_type.eq_ignore_ascii_case("virtualMachines"));
    Ok(vms.filter_map(|sku| Some((sku.name.to_lowercase(), from_listing(sku)?))).collect())
}

fn from_listing(sku: &ResourceSku) -> Option<Size> {
    let value = |name: &str| {
        let found = sku.capabilities.iter().find(|capability| capability.name == name);
        found.map(|capability| capability.value.as_str())
    };
    let gpus = value("GPUs").and_then(|count| count.parse().ok());
    Some(Size {
        // A constrained size has the memory of a larger one, and lists that one's vCPUs too.
        cpus: value("vCPUsAvailable").or(value("vCPUs"))?.parse().ok()?,
        gibibytes: value("MemoryGB")?.parse().ok()?,
        nvidia_gpus: gpus.filter(|_| !has_other_devices(&sku.name.to_lowercase())).unwrap_or(0),
        arm: value("CpuArchitectureType") == Some("Arm64"),
    })
}

/// Azure counts FPGAs (NP) and AMD's cards (the rest) as GPUs too.
fn has_other_devices(name: &str) -> bool {
    ["_np", "_ng", "_v710", "_mi300x"].iter().any(|part| name.contains(part))
        || name.starts_with("standard_nv") && name.ends_with("as_v4")
}

/// The common families, whose memory is a fixed multiple of the vCPUs in their name. It serves
/// identities that have no rights beyond their resource group.
fn from_name(name: &str) -> Option<Size> {
    let (model, version) = name.strip_prefix("standard_")?.split_once("_v")?;
    let (family, rest) = model.split_at_checked(1)?;
    let (cpus, traits) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    let cpus: u16 = cpus.parse().ok()?;
    if !traits.chars().all(|letter| "adlps".contains(letter)) {
        return None;
    }
    let per_cpu = match (family, version.parse().ok()?, cpus) {
        ("d", 5..=6, ..=96) if traits.contains('l') => 2.0,
        // The largest Arm sizes have less.
        ("d", 3..=6, ..=96) if cpus <= 48 || !traits.contains('p') => 4.0,
        ("e", 3..=6, ..=20) => 8.0,
        ("e", 3..=6, 32 | 48) if !traits.contains('p') => 8.0,
        ("f", 2u8, _) => 2.0,
        _ => return None,
    };
    let gibibytes = f64::from(cpus) * per_cpu;
    Some(Size { cpus, gibibytes, nvidia_gpus: 0, arm: traits.contains('p') })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_a_size_only_where_the_family_is_regular() {
        for (name, expected) in [
            ("standard_d4s_v3", Some((4, 16.0, false))),
            ("standard_d96ads_v5", Some((96, 384.0, false))),
            ("standard_d8pls_v5", Some((8, 16.0, true))),
            ("standard_e16ds_v4", Some((16, 128.0, false))),
            ("standard_f72s_v2", Some((72, 144.0, false))),
            ("standard_d64ps_v5", None),
            ("standard_e32ps_v5", None),
            ("standard_e64s_v3", None),
            ("standard_e8-2s_v3", None),
            ("standard_d3_v2", None),
            ("standard_dc4s_v3", None),
            ("standard_nc6s_v3", None),
            ("standard_é_v", None),
        ] {
            let size = from_name(name).map(|size| (size.cpus, size.gibibytes, size.arm));
            assert_eq!(size, expected, "{name}");
        }
    }
}
