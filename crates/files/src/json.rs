//! Parses JSON as a stream. Unlike in YAML, documents may follow each other with nothing between.

use std::cell::Cell;
use std::{fmt, io};

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::builder::{Builder, NO_ANCHOR};
use crate::{Error, Node, Value};

/// Whether text is JSON as far as it goes.
pub(crate) fn begins(text: &str, is_all: bool) -> bool {
    let mut documents = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    text.trim_start().starts_with(['{', '['])
        && documents.find_map(Result::err).is_none_or(|error| error.is_eof() && !is_all)
}

pub(crate) fn parse(text: impl Iterator<Item = char>, builder: &mut Builder) -> Result<(), Error> {
    let line = Cell::new(1);
    let bytes = text.inspect(|c| line.set(line.get() + usize::from(*c == '\n'))).flat_map(|c| {
        let mut bytes = [0; 4];
        let length = c.encode_utf8(&mut bytes).len();
        bytes.into_iter().take(length)
    });
    let mut parser = serde_json::Deserializer::from_reader(ByteByByte(bytes));
    let mut events = Events { builder, line: &line, refusal: None };
    // This only looks ahead, and fails while there is another document.
    while parser.end().is_err() {
        if let Err(error) = (&mut events).deserialize(&mut parser) {
            let syntax = || Error::new(format!("is not JSON: {error}")).at(error.line());
            return Err(events.refusal.unwrap_or_else(syntax));
        }
    }
    Ok(())
}

/// Never reads ahead, so that the count of lines is that of the value being parsed.
struct ByteByByte<I>(I);

impl<I: Iterator<Item = u8>> io::Read for ByteByByte<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let filled = buffer.first_mut().and_then(|slot| self.0.next().map(|byte| *slot = byte));
        Ok(usize::from(filled.is_some()))
    }
}

struct Events<'a, 'b> {
    builder: &'a mut Builder<'b>,
    line: &'a Cell<usize>,
    refusal: Option<Error>,
}

impl Events<'_, '_> {
    fn report<E: de::Error>(
        &mut self,
        step: impl FnOnce(&mut Builder, usize) -> Result<(), Error>,
    ) -> Result<(), E> {
        step(self.builder, self.line.get()).map_err(|error| {
            self.refusal = Some(error);
            E::custom("refused")
        })
    }

    fn scalar<E: de::Error>(&mut self, value: Value) -> Result<(), E> {
        self.report(|builder, line| builder.scalar(Node { line, value }, NO_ANCHOR))
    }

    fn plain<E: de::Error>(&mut self, value: impl ToString) -> Result<(), E> {
        self.scalar(Value::Plain(value.to_string().into()))
    }
}

impl<'de> DeserializeSeed<'de> for &mut Events<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Events<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.scalar(Value::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.scalar(Value::Quoted(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        self.report(|builder, line| builder.begin(false, line, NO_ANCHOR))?;
        while list.next_element_seed(&mut *self)?.is_some() {}
        self.report(|builder, _| builder.end())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        self.report(|builder, line| builder.begin(true, line, NO_ANCHOR))?;
        while map.next_key_seed(&mut *self)?.is_some() {
            map.next_value_seed(&mut *self)?;
        }
        self.report(|builder, _| builder.end())
    }
}
