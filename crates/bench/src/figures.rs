//! The output: a heading for each run, and a line for each figure.

use std::fmt::Display;
use std::time::Duration;

pub fn heading(text: impl Display) {
    println!("\n{text}");
}

pub fn count(what: &str, count: usize) {
    line(what, count, "");
}

pub fn ratio(what: &str, ratio: f64) {
    line(what, format!("{ratio:.3}"), "");
}

pub fn seconds(what: &str, time: Duration) {
    line(what, format!("{:.3}", time.as_secs_f64()), " s");
}

pub fn mebibytes(what: &str, bytes: u64) {
    line(what, format!("{:.1}", bytes as f64 / f64::from(1 << 20)), " MiB");
}

#[cfg(feature = "whole-process")]
pub fn percent(what: &str, share: f64) {
    line(what, format!("{:.1}", share * 100.0), " %");
}

fn line(what: &str, value: impl Display, unit: &str) {
    println!("  {what:<44}{value:>10}{unit}");
}
