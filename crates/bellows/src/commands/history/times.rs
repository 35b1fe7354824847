//! Reads `--since` and `--until` as people type them.

use std::ops::RangeInclusive;

use bellows_core::{Time, duration};
use jiff::civil;
use jiff::tz::TimeZone;

use crate::flags::UsageError;

/// Refuses what is no time, whatever the time is now.
pub(super) fn check(since: Option<&str>, until: Option<&str>) -> Result<(), UsageError> {
    span(since, None, Time::default(), &TimeZone::UTC)?;
    span(None, until, Time::default(), &TimeZone::UTC).map(drop)
}

pub(super) fn span(
    since: Option<&str>,
    until: Option<&str>,
    now: Time,
    zone: &TimeZone,
) -> Result<RangeInclusive<Time>, UsageError> {
    let read = |flag: &str, text: &str, after| {
        parse(text, now, after, zone).ok_or_else(|| {
            UsageError(format!(
                "--{flag}: {text:?} is not a time; write it like 2h, 03:12, yesterday, \
                 \"2030-01-31 03:12\" or 2030-01-31T03:12:00Z"
            ))
        })
    };
    let since = since.map(|text| read("since", text, None)).transpose()?;
    let until = until.map(|text| read("until", text, since)).transpose()?;
    let span =
        since.unwrap_or(Time::from_millis(i64::MIN))..=until.unwrap_or(Time::from_millis(i64::MAX));
    if span.is_empty() {
        let (since, until) = span.into_inner();
        return Err(UsageError(format!("--since, {since}, is after --until, {until}: swap them")));
    }
    Ok(span)
}

/// A time of day with no date is the first one `after` that, or else the latest up to now.
fn parse(text: &str, now: Time, after: Option<Time>, zone: &TimeZone) -> Option<Time> {
    if let Ok(time) = text.trim().parse() {
        return Some(time);
    }
    let text = text.trim().to_ascii_lowercase();
    if let Some(length) = time_ago(&text) {
        return Some(now - length);
    }
    let date_of = |time: Time| time.timestamp().to_zoned(zone.clone()).date();
    let at = |date: civil::Date, time| {
        let instant = zone.to_timestamp(date.to_datetime(time)).ok()?;
        Some(Time::from_millis(instant.as_millisecond()))
    };
    if let Some(time) = time_of_day(&text) {
        let date = date_of(after.unwrap_or(now));
        return match (at(date, time)?, after) {
            (found, Some(after)) if found < after => at(date.tomorrow().ok()?, time),
            (found, None) if found > now => at(date.yesterday().ok()?, time),
            (found, _) => Some(found),
        };
    }
    let separator =
        if text.starts_with(|c: char| c.is_ascii_digit()) { &[' ', 't'][..] } else { &[' '] };
    let (day, time) = text.split_once(separator).unwrap_or((&text, "0:00"));
    let date = match day {
        "today" => date_of(now),
        "yesterday" => date_of(now).yesterday().ok()?,
        _ => civil::Date::strptime("%Y-%m-%d", day).ok()?,
    };
    at(date, time_of_day(time)?)
}

/// `2h`, `90 minutes ago`, `now`.
fn time_ago(text: &str) -> Option<std::time::Duration> {
    let text = text.strip_suffix("ago").or(text.strip_prefix('-')).unwrap_or(text).replace(' ', "");
    let units = [
        ("second", "s"),
        ("minute", "m"),
        ("min", "m"),
        ("hour", "h"),
        ("day", "d"),
        ("week", "w"),
    ];
    let short = units.iter().fold(text.replace("now", "0s"), |text, (word, unit)| {
        text.replace(&format!("{word}s"), unit).replace(word, unit)
    });
    duration::parse(&short).ok()
}

/// `03:12`, `3:12:30`, `3pm`.
fn time_of_day(text: &str) -> Option<civil::Time> {
    let text = text.replace(' ', "");
    let formats = ["%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p"];
    formats.into_iter().find_map(|format| civil::Time::strptime(format, &text).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let now = "2030-01-31T10:00:00+02:00".parse().unwrap();
        for (text, expected) in [
            ("2h", "31T08:00"),
            ("90 minutes ago", "31T08:30"),
            ("now", "31T10:00"),
            ("03:12", "31T03:12"),
            ("23:30", "30T23:30"),
            ("3pm", "30T15:00"),
            ("today", "31T00:00"),
            ("Yesterday 3:12 AM", "30T03:12"),
            ("2030-01-02", "02T00:00"),
            ("2030-01-02 03:12", "02T03:12"),
            ("2030-01-02T03:12", "02T03:12"),
            ("2030-01-02T03:12:00Z", "02T05:12"),
        ] {
            let expected = format!("2030-01-{expected}:00+02:00").parse().ok();
            assert_eq!(parse(text, now, None, &zone), expected, "{text}");
        }
        for text in ["", "2", "25:00", "soon", "2030-13-01", "today 99"] {
            assert_eq!(parse(text, now, None, &zone), None, "{text}");
        }
        let (since, until) = span(Some("9:45"), Some("10:15"), now, &zone).unwrap().into_inner();
        assert_eq!(until.since(since).as_secs(), 30 * 60);
        assert!(span(Some("1h"), Some("2h"), now, &zone).is_err());
    }
}
