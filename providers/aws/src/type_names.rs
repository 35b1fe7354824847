//! What the name of an instance type says, for when EC2 may not be asked.
//!
//! A name such as `m7gd.2xlarge` has a series, a generation, options and a size. In the families
//! that are known here, the size gives the CPUs, and memory is in proportion. A table has the
//! rest, so that every type in Cluster Autoscaler's static list has a size.

use crate::machine::Machine;

const IRREGULAR: &str = include_str!("sizes.txt");

/// It has no CPUs and no memory unless both are known.
pub(crate) fn machine(name: &str) -> Machine {
    let (family, size) = name.split_once('.').unwrap_or((name, ""));
    let (series, rest) = family.split_at(family.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
    let options = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    let generation = rest.strip_suffix(options).and_then(|it| it.parse().ok()).unwrap_or(0);
    let shape = match (series, size) {
        ("t", "nano" | "micro" | "small" | "medium") => small_burstable(generation, size),
        _ => cpus(size).and_then(|n| Some((n, n * mib_per_cpu(series, generation, options, n)?))),
    };
    let regular = shape.map(|(cpus, memory_mib)| [cpus, memory_mib, gpus(family, cpus)]);
    let [cpus, memory_mib, gpus] = listed(family, size).or(regular).unwrap_or_default();
    let is_apple_silicon = family.starts_with("mac") && family != "mac1";
    Machine {
        instance_type: Some(name.to_owned()),
        arm: family == "a1" || options.starts_with('g') || is_apple_silicon,
        cpus,
        memory_mib: memory_mib.into(),
        gpus,
        template_version: None,
    }
}

/// The CPUs, MiB of memory and GPUs in the table.
fn listed(family: &str, size: &str) -> Option<[i32; 3]> {
    let mut rows = IRREGULAR.lines().filter_map(|line| line.split_once(" | "));
    let (_, sizes) = rows.find(|(families, _)| families.split(' ').any(|it| it == family))?;
    let amounts = sizes.split(' ').find_map(|it| it.strip_prefix(size)?.strip_prefix('='))?;
    let mut amounts = amounts.split(',').flat_map(str::parse);
    Some([amounts.next()?, amounts.next()?, amounts.next().unwrap_or(0)])
}

fn cpus(size: &str) -> Option<i32> {
    match size {
        "medium" => Some(1),
        "large" => Some(2),
        "xlarge" => Some(4),
        _ => {
            let multiple = size.strip_suffix("xlarge");
            let multiple = multiple.or_else(|| size.strip_prefix("metal-")?.strip_suffix("xl"))?;
            multiple.parse::<u8>().ok().map(|multiple| i32::from(multiple) * 4)
        }
    }
}

fn small_burstable(generation: u32, size: &str) -> Option<(i32, i32)> {
    let doublings = ["nano", "micro", "small", "medium"].iter().position(|it| *it == size)?;
    let cpus = if generation == 2 && size != "medium" { 1 } else { 2 };
    (2..=4).contains(&generation).then_some((cpus, 512 << doublings))
}

fn mib_per_cpu(series: &str, generation: u32, options: &str, cpus: i32) -> Option<i32> {
    Some(match (series, generation, options) {
        ("c", 5, "n") => 2688,
        ("a", 1, _) | ("c", 5.., _) | ("g", 5, "g") | ("inf", 1, _) => 2048,
        ("m", 4.., _) | ("t", 2..=4, _) | ("inf", 2, _) | ("trn", 1, _) => 4096,
        ("g", 4, "dn") | ("g", 5 | 6, "") => 4096,
        ("r", 4, _) | ("i" | "p", 3, "") => 7808,
        ("r", 5.., _) | ("i", 3.., _) | ("z", 1, _) => 8192,
        ("g", 6, "e") | ("gr", 6, "") | ("p", 3, "dn") => 8192,
        ("p", 5, "" | "e" | "en") if cpus == 192 => 10922,
        ("p", 5, "") => 16384,
        ("p", 4, _) => 12288,
        ("x", 2, "gd" | "idn") | ("x", 8, "g" | "i") => 16384,
        ("x", 2, "iedn" | "iezn") => 32768,
        _ => return None,
    })
}

/// NVIDIA's alone.
fn gpus(family: &str, cpus: i32) -> i32 {
    match (family, cpus) {
        ("g4dn" | "g5" | "g6" | "g6e", 48 | 96) => 4,
        ("g5" | "g6" | "g6e" | "p5" | "p5e" | "p5en", 192) | ("p3dn" | "p4d" | "p4de", _) => 8,
        ("g5g", 64) => 2,
        ("g4dn" | "g5" | "g5g" | "g6" | "g6e" | "gr6" | "p5", _) => 1,
        ("p3", _) => cpus / 8,
        _ => 0,
    }
}
