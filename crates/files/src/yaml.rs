//! Parses YAML as a stream.

use std::cell::Cell;

use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle};

use crate::builder::Builder;
use crate::{Error, Node, Value};

pub(crate) fn parse(
    chunks: &mut dyn Iterator<Item = String>,
    builder: &mut Builder,
) -> Result<(), Error> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let slip = Cell::new(None);
    let text =
        chunks.flat_map(|chunk| Vec::from_iter(chunk.chars())).inspect(look_for_slips(&slip));
    let mut parser = Parser::new_from_iter_with_options(text, options);
    while let Some(event) = parser.next_event() {
        let (event, span) = event.map_err(|error| {
            let line = error.marker().line();
            let slip = slip.get().filter(|(at, _)| *at <= line);
            let hint = slip.map(|(at, what)| format!("; line {at} has {what}")).unwrap_or_default();
            Error::new(format!("is not YAML or JSON: {}{hint}", error.info())).at(line)
        })?;
        let line = span.start.line();
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let is_string = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let value = match &*text {
                    text if is_string || style != ScalarStyle::Plain => Value::Quoted(text.into()),
                    "" | "~" | "null" | "Null" | "NULL" => Value::Null,
                    text => Value::Plain(text.into()),
                };
                builder.scalar(Node { line, value }, anchor)?;
            }
            Event::SequenceStart(_, anchor, _) => builder.begin(false, line, anchor)?,
            Event::MappingStart(_, anchor, _) => builder.begin(true, line, anchor)?,
            Event::SequenceEnd | Event::MappingEnd => builder.end()?,
            Event::Alias(anchor) => builder.alias(anchor, line)?,
            _ => {}
        }
    }
    Ok(())
}

/// Notes the line of the first thing that YAML takes for text, and so stumbles over only later.
fn look_for_slips(first: &Cell<Option<(usize, &'static str)>>) -> impl FnMut(&char) {
    // `written` counts what the line has after its indentation.
    let (mut line, mut written, mut previous) = (1, 0, '\n');
    move |&c| {
        let slip = match (previous, c) {
            (':' | '-' | '\n' | ' ', '\u{a0}') => Some("a no-break space: type a plain one"),
            ('/', '/') if written == 1 => Some("a // comment: begin it with #"),
            _ => None,
        };
        if let (None, Some(slip)) = (first.get(), slip) {
            first.set(Some((line, slip)));
        }
        match c {
            '\n' => (line, written) = (line + 1, 0),
            ' ' if written == 0 => {}
            _ => written += 1,
        }
        previous = c;
    }
}
