//! Charts over time, in SVG.

use std::time::Duration;

use bellows_core::{Time, duration};

use crate::{Html, html};

/// Room for the labels to the left of every chart, so that all share one time axis.
pub const LEFT: f64 = 150.0;
const WIDTH: f64 = 960.0;
const RIGHT: f64 = 36.0;
const HEIGHT: f64 = 140.0;
const TOP: f64 = 10.0;
const DAY: u64 = 86_400;
const MOST_TICKS: u64 = 8;
const TICKS: [u64; 12] = [10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, DAY];

/// Turns times since the start into places across a chart.
#[derive(Clone, Copy)]
pub struct Axis {
    /// The time that it spans.
    pub length: Duration,
    /// When it starts. With this its labels are times of day in UTC, and else times since the start.
    pub start: Option<Time>,
}

impl Axis {
    /// The place of a time since the start.
    pub fn x(self, at: Duration) -> f64 {
        LEFT + (WIDTH - LEFT - RIGHT) * at.as_secs_f64() / self.length.as_secs_f64().max(1.0)
    }

    /// A chart of this height, above the axis's labels.
    pub fn chart(self, title: &str, height: f64, content: &Html) -> Html {
        let label = |(at, text): (Duration, String)| {
            let (x, y) = (self.x(at), height + 16.0);
            html!(r#"<text x="{:.1}" y="{}" text-anchor="middle">{}</text>"#, x, y, text)
        };
        html!(
            r#"<div class="chart"><svg role="img" aria-label="{}" viewBox="0 0 {} {}">{}{}</svg></div>"#,
            title,
            WIDTH,
            height + 22.0,
            content,
            self.ticks().map(label).collect::<Html>()
        )
    }

    /// A line across the chart, with its label to the left.
    pub fn rule(self, y: f64, label: &str) -> Html {
        html!(
            r#"<path class="grid" d="M{0} {1}H{2}"/><text x="{3}" y="{1}" dy="4" text-anchor="end">{4}</text>"#,
            LEFT,
            y,
            self.x(self.length),
            LEFT - 8.0,
            label
        )
    }

    fn ticks(self) -> impl Iterator<Item = (Duration, String)> {
        let seconds = self.length.as_secs();
        let step = TICKS.into_iter().find(|step| seconds / step <= MOST_TICKS);
        let step = step.unwrap_or_else(|| seconds.div_ceil(MOST_TICKS * DAY) * DAY);
        let first = self.start.map_or(0, |start| (-start.seconds()).rem_euclid(step as i64) as u64);
        (first..=seconds).step_by(step as usize).map(Duration::from_secs).map(move |at| {
            let Some(start) = self.start else { return (at, duration::format(at)) };
            // RFC 3339 has the month and day, and then the hour, minute and second, at fixed places.
            let part = match step {
                DAY.. => 5..10,
                60.. => 11..16,
                _ => 11..19,
            };
            (at, (start + at).to_string().get(part).unwrap_or_default().to_owned())
        })
    }
}

/// Draws each run's value over time, in that run's colour.
pub fn steps(title: &str, axis: Axis, runs: &[Vec<(Duration, f64)>]) -> Html {
    let top = round_up(runs.iter().flatten().map(|(_, value)| *value).fold(0.0, f64::max));
    let y = |value: f64| TOP + HEIGHT * (1.0 - value / top);
    let rules = [0.0, top / 2.0, top].map(|value| axis.rule(y(value), &value.to_string()));
    let line = |(index, points): (usize, &Vec<(Duration, f64)>)| {
        let changes = points.chunk_by(|a, b| a.1 == b.1);
        let changes = changes.map(|it| html!("H{:.1}V{:.1}", axis.x(it[0].0), y(it[0].1)));
        html!(
            r#"<path class="line run{}" d="M{} {}{}H{}"/>"#,
            index,
            LEFT,
            y(points.first().map_or(0.0, |(_, value)| *value)),
            changes.collect::<Html>(),
            axis.x(axis.length)
        )
    };
    let content = rules.into_iter().chain(runs.iter().enumerate().map(line)).collect();
    html!("<h3>{}</h3>{}", title, axis.chart(title, TOP + HEIGHT + 4.0, &content))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_fall_on_round_times() {
        let labels = |start: Option<&str>, seconds| {
            let start = start.map(|text| text.parse().unwrap());
            let axis = Axis { length: Duration::from_secs(seconds), start };
            axis.ticks().map(|(_, label)| label).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(labels(None, 0), "0s");
        assert_eq!(labels(None, 1500), "0s 5m 10m 15m 20m 25m");
        assert_eq!(labels(Some("2030-01-31T23:12:30Z"), 7200), "23:30 00:00 00:30 01:00");
        assert_eq!(labels(Some("2030-01-30T12:00:00Z"), 5 * DAY), "01-31 02-01 02-02 02-03 02-04");
    }
}
