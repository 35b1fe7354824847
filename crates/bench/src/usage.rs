//! What a process has used, from `/proc`.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

/// The resident memory of a process, in bytes.
pub struct Resident {
    pub now: u64,
    pub peak: u64,
}

pub fn memory(process: u32) -> Result<Resident> {
    let status = read(&format!("/proc/{process}/status"))?;
    let bytes = |field: &str| {
        let line = status.lines().find_map(|line| line.strip_prefix(field));
        Ok::<_, anyhow::Error>(number(line.unwrap_or_default(), 0, field)? * 1024)
    };
    Ok(Resident { now: bytes("VmRSS:")?, peak: bytes("VmHWM:")? })
}

/// The CPU time of the calling thread.
pub fn thread_cpu() -> Result<Duration> {
    // The kernel brings the figure up to date only at a tick or when it schedules.
    std::thread::yield_now();
    Ok(Duration::from_nanos(number(&read("/proc/thread-self/schedstat")?, 0, "CPU time")?))
}

/// The CPU time of all threads of a process, past and present.
#[cfg(feature = "whole-process")]
pub fn cpu(process: u32) -> Result<Duration> {
    let stat = read(&format!("/proc/{process}/stat"))?;
    // The program's name comes before, and may hold spaces.
    let fields = stat.rsplit(')').next().unwrap_or_default();
    let hundredths = number(fields, 11, "user time")? + number(fields, 12, "system time")?;
    Ok(Duration::from_millis(hundredths * 10))
}

/// Makes the peak start again from the present.
#[cfg(feature = "whole-process")]
pub fn reset_peak(process: u32) -> Result<()> {
    fs::write(format!("/proc/{process}/clear_refs"), "5").context("cannot reset the peak memory")
}

fn read(path: &str) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {path}, which Linux provides"))
}

fn number(text: &str, position: usize, what: &str) -> Result<u64> {
    let word = text.split_whitespace().nth(position);
    word.and_then(|word| word.parse().ok()).with_context(|| format!("/proc gives no {what}"))
}
