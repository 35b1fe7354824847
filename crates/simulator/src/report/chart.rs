//! Step charts in SVG, for the HTML report.

use std::fmt::{self, Write};
use std::time::Duration;

use bellows_core::duration;

pub(super) const WIDTH: f64 = 960.0;
/// Room for the labels to the left of every chart, so that all share one time axis.
pub(super) const LEFT: f64 = 150.0;
const RIGHT: f64 = 24.0;
const HEIGHT: f64 = 140.0;
const TOP: f64 = 10.0;
const TICKS: [u64; 12] = [10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400];

/// Text that is written with every character that means something in HTML escaped.
pub(super) struct Text<'a>(pub(super) &'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        super::printable(self.0).chars().try_for_each(|c| match c {
            '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            c => f.write_char(c),
        })
    }
}

/// Turns times since the start into places across a chart.
#[derive(Clone, Copy)]
pub(super) struct Axis(pub(super) Duration);

impl Axis {
    pub(super) fn x(self, at: Duration) -> f64 {
        LEFT + (WIDTH - LEFT - RIGHT) * at.as_secs_f64() / self.0.as_secs_f64().max(1.0)
    }

    pub(super) fn write(self, f: &mut fmt::Formatter<'_>, y: f64) -> fmt::Result {
        let seconds = self.0.as_secs();
        let step = TICKS.into_iter().find(|step| seconds / step <= 8).unwrap_or(seconds);
        (0..=seconds).step_by(step as usize).map(Duration::from_secs).try_for_each(|at| {
            write!(
                f,
                r#"<text x="{:.1}" y="{y}" text-anchor="middle">{}</text>"#,
                self.x(at),
                duration::format(at)
            )
        })
    }
}

/// Draws each run's value over time, in that run's colour.
pub(super) fn steps(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    axis: Axis,
    runs: &[Vec<(Duration, f64)>],
) -> fmt::Result {
    let top = round_up(runs.iter().flatten().map(|(_, value)| *value).fold(0.0, f64::max));
    let y = |value: f64| TOP + HEIGHT * (1.0 - value / top);
    let (height, end) = (TOP + HEIGHT + 24.0, axis.x(axis.0));
    write!(
        f,
        r#"<h3>{title}</h3><svg role="img" aria-label="{title}" viewBox="0 0 {WIDTH} {height}">"#
    )?;
    for value in [0.0, top / 2.0, top] {
        let (label_x, y) = (LEFT - 8.0, y(value));
        write!(
            f,
            r#"<path class="grid" d="M{LEFT} {y}H{end}"/><text x="{label_x}" y="{y}" dy="4" text-anchor="end">{value}</text>"#
        )?;
    }
    axis.write(f, height - 4.0)?;
    for (index, points) in runs.iter().enumerate() {
        write!(
            f,
            r#"<path class="line run{index}" d="M{LEFT} {}"#,
            y(points.first().map_or(0.0, |(_, value)| *value))
        )?;
        for change in points.chunk_by(|a, b| a.1 == b.1) {
            write!(f, "H{:.1}V{:.1}", axis.x(change[0].0), y(change[0].1))?;
        }
        write!(f, r#"H{end}"/>"#)?;
    }
    f.write_str("</svg>")
}

/// A round number that is at least `value`, and has a round half.
fn round_up(value: f64) -> f64 {
    if value <= 0.0 {
        return 2.0;
    }
    let exponent = value.log10().floor() as i32;
    let scaled = |digit: f64| {
        if exponent < 0 { digit / 10_f64.powi(-exponent) } else { digit * 10_f64.powi(exponent) }
    };
    [2.0, 4.0, 6.0, 8.0, 10.0].map(scaled).into_iter().find(|top| *top >= value).unwrap_or(value)
}
