//! Durations as Go writes them (`1h30m`, `1.5h`, `0`), and in days and weeks (`30d`, `2w`), for
//! flags, files, tags and annotations.
//!
//! The module also serves as `#[serde(with = "bellows_core::duration")]`.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serializer, de};

/// The text is not a duration.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a duration: write it like 30s, 10m, 1h30m or 30d (units ns, us, ms, s, m, h, d, w; not negative)"
)]
pub struct InvalidDuration(String);

/// Reads a Go duration, which may also have days of 24 hours, and weeks. Negative ones are refused.
///
/// ```
/// # use std::time::Duration;
/// assert_eq!(bellows_core::duration::parse("1.5h"), Ok(Duration::from_secs(5400)));
/// ```
pub fn parse(text: &str) -> Result<Duration, InvalidDuration> {
    nanoseconds(text.strip_prefix('+').unwrap_or(text))
        .map(Duration::from_nanos)
        .ok_or_else(|| InvalidDuration(text.to_owned()))
}

fn nanoseconds(mut rest: &str) -> Option<u64> {
    if rest == "0" {
        return Some(0);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total: i64 = 0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            "d" => 24.0 * 3600e9,
            "w" => 7.0 * 24.0 * 3600e9,
            _ => return None,
        };
        let nanos = (number.parse::<f64>().ok()? * scale).round();
        if nanos >= i64::MAX as f64 {
            return None;
        }
        total = total.checked_add(nanos as i64)?;
        if tail.is_empty() {
            return u64::try_from(total).ok();
        }
        rest = tail;
    }
}

/// Writes a duration that [`parse`] reads back, to the millisecond and without zero parts.
pub fn format(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let millis = u64::from(duration.subsec_millis());
    let parts =
        [(seconds / 3600, "h"), (seconds / 60 % 60, "m"), (seconds % 60, "s"), (millis, "ms")];
    let text: String = parts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect();
    if text.is_empty() { "0s".to_owned() } else { text }
}

/// Serializes as [`format()`] does.
pub fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&format(*duration))
}

/// Deserializes as [`parse`] does.
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_go_reads() {
        for (text, millis) in
            [("0", 0), ("15m0s", 900_000), ("1h30m", 5_400_000), (".5s", 500), ("+2ms", 2)]
        {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
            assert_eq!(
                parse(&format(Duration::from_millis(millis))),
                Ok(Duration::from_millis(millis))
            );
        }
    }

    #[test]
    fn reads_days_and_weeks() {
        for (text, hours) in [("30d", 720), ("1d12h", 36), ("1.5d", 36), ("2w", 336), ("1w1d", 192)]
        {
            assert_eq!(parse(text), Ok(Duration::from_secs(hours * 3600)), "{text}");
        }
    }

    #[test]
    fn refuses_the_rest() {
        for text in
            ["", "10", "1y", "d", "99999w", "-1s", "s", "1s2", "1..2s", "9999999999h", " 1s"]
        {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
