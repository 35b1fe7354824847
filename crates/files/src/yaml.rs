//! Parses YAML as a stream.

use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle};

use crate::builder::Builder;
use crate::{Error, Node, Value};

pub(crate) fn parse(text: impl Iterator<Item = char>, builder: &mut Builder) -> Result<(), Error> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut parser = Parser::new_from_iter_with_options(text, options);
    while let Some(event) = parser.next_event() {
        let (event, span) = event.map_err(|error| {
            Error::new(format!("is not YAML or JSON: {}", error.info())).at(error.marker().line())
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
