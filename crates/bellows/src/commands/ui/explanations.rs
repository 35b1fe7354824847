//! The text of every explanation, packed for the page's script.
//!
//! Most of 150,000 pods say the same few things, so each line and each list of lines is kept once.

use std::collections::HashMap;

use bellows_files::printable;
use bellows_inspect::report::Explanation;
use bellows_page::Html;
use serde_json::{Value, json};

#[derive(Default)]
pub struct Explanations {
    lines: HashMap<String, usize>,
    bodies: HashMap<Vec<usize>, usize>,
    subjects: Vec<Value>,
}

/// More to say of a subject: a title and its lines.
pub type Section = (&'static str, Vec<String>);

impl Explanations {
    /// Adds what `bellows explain` prints, and returns the place by which a node's pods refer to it.
    pub fn add(
        &mut self,
        subject: &str,
        explanation: &Explanation,
        more: &[Section],
        node: Option<usize>,
    ) -> usize {
        let (subject, text) = (printable(subject), explanation.to_string());
        let mut lines = text.lines().filter(|line| !line.is_empty());
        let headline = lines.next().unwrap_or_default();
        let headline = self.line(headline.strip_prefix(&subject).unwrap_or(headline).trim_start());
        let mut body: Vec<_> = lines.map(|line| self.line(line)).collect();
        for (title, lines) in more.iter().filter(|(_, lines)| !lines.is_empty()) {
            body.push(self.line(title));
            body.extend(lines.iter().map(|line| self.line(&format!("  {}", printable(line)))));
        }
        let count = self.bodies.len();
        let body = *self.bodies.entry(body).or_insert(count);
        self.subjects.push(match node {
            Some(node) => json!([subject, headline, body, node]),
            None => json!([subject, headline, body]),
        });
        self.subjects.len() - 1
    }

    fn line(&mut self, line: &str) -> usize {
        let count = self.lines.len();
        self.lines.get(line).copied().unwrap_or_else(|| {
            self.lines.insert(line.to_owned(), count);
            count
        })
    }

    pub fn into_html(self) -> Html {
        let mut data = json!({"lines": in_order(self.lines), "bodies": in_order(self.bodies)});
        data["subjects"] = self.subjects.into();
        Html::data("explanations", &data)
    }
}

fn in_order<T>(places: HashMap<T, usize>) -> Vec<T> {
    let mut entries = Vec::from_iter(places);
    entries.sort_unstable_by_key(|(_, place)| *place);
    entries.into_iter().map(|(item, _)| item).collect()
}
