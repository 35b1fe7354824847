//! The days of a window, as people write them: `Mon-Fri`, `sat,sun`, or a list of such.

use std::fmt;

use jiff::civil::Weekday;
use schemars::{JsonSchema, Schema};
use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};
use serde_json::json;

const NAMES: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// A name may be cut short, to no fewer letters than this.
const SHORTEST: usize = 3;

#[derive(Debug)]
pub(super) struct Days(pub Vec<Weekday>);

#[derive(JsonSchema)]
#[schemars(transform = bellows_schema::closed, transform = spellings)]
#[expect(dead_code, reason = "it gives the schema the usual spellings")]
pub(super) enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

/// Lets a schema take any text that names days.
pub(super) fn spellings(schema: &mut Schema) {
    let in_any_case = |c: char| format!("[{}{c}]", c.to_ascii_uppercase());
    let starts = NAMES.map(|name| name[..SHORTEST].chars().map(in_any_case).collect::<String>());
    let day = format!(" *({})[A-Za-z]* *", starts.join("|"));
    let text = json!({"type": "string", "pattern": format!("^{day}([-–,]{day})*$")});
    schema.insert(bellows_schema::ALSO.to_owned(), text);
}

impl<'de> Deserialize<'de> for Days {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Days {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("days such as Mon-Fri or [Sat, Sun]")
    }

    fn visit_str<E: Error>(mut self, text: &str) -> Result<Self, E> {
        for range in text.split(',') {
            let (first, last) = range.split_once(['-', '–']).unwrap_or((range, range));
            let (first, last) = (day(first)?, day(last)?);
            self.0.extend(first.cycle_forward().take(last.since(first) as usize + 1));
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(Self(more)) = list.next_element()? {
            self.0.extend(more);
        }
        Ok(self)
    }
}

fn day<E: Error>(text: &str) -> Result<Weekday, E> {
    let given = text.trim().to_lowercase();
    let found = NAMES.iter().position(|name| given.len() >= SHORTEST && name.starts_with(&given));
    let wrong =
        || E::custom(format!("{text:?} is not a day: write it like Mon, Monday or Mon-Fri"));
    found.map(|index| Weekday::Monday.wrapping_add(index as i8)).ok_or_else(wrong)
}

#[cfg(test)]
mod tests {
    use bellows_files::Document;

    use super::*;

    fn read(text: &str) -> Result<Vec<i8>, String> {
        let days =
            Document::parse("f", text).unwrap().decode::<Days>().map_err(|it| it.to_string());
        Ok(days?.0.into_iter().map(Weekday::to_monday_one_offset).collect())
    }

    #[test]
    fn names_ranges_and_lists_are_read() {
        for (text, days) in [
            ("Mon-Fri", &[1, 2, 3, 4, 5][..]),
            ("friday - MONDAY", &[5, 6, 7, 1]),
            ("Sat, sun", &[6, 7]),
            ("[Tues-Thurs, Sun]", &[2, 3, 4, 7]),
            ("[Wed-Wed]", &[3]),
        ] {
            assert_eq!(read(text).unwrap(), days, "{text}");
        }
        for text in ["Mo", "Mon-", "Mon-Wed-Fri", "''", "[Mon, Mondays]", "[1]", "{Mon: Fri}"] {
            assert!(read(text).unwrap_err().contains("Mon-Fri"), "{text}");
        }
    }
}
