//! Parses JSON as a stream. Unlike in YAML, documents may follow each other with nothing between.
//!
//! `serde_json` reads a stream byte by byte, and tells no line until it fails. So the structure is
//! scanned here, and only escapes and unusual numbers are left to it.

use serde::de::IgnoredAny;
use smol_str::{SmolStr, ToSmolStr};

use crate::builder::{Builder, NO_ANCHOR};
use crate::{Error, Node, Value, limits};

/// Whether text is JSON as far as it goes.
pub(crate) fn begins(text: &str, is_all: bool) -> bool {
    let mut documents = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    text.trim_start().starts_with(['{', '['])
        && documents.find_map(Result::err).is_none_or(|error| error.is_eof() && !is_all)
}

pub(crate) fn parse(
    chunks: &mut dyn Iterator<Item = String>,
    builder: &mut Builder,
) -> Result<(), Error> {
    let mut parser =
        Parser { chunks, text: String::new(), at: 0, dropped: 0, line: 1, line_start: 0 };
    while parser.peek().is_some() {
        parser.value(builder)?;
    }
    Ok(())
}

struct Parser<'a> {
    chunks: &'a mut dyn Iterator<Item = String>,
    /// The part of the stream that is at hand.
    text: String,
    /// Where in it the next token begins.
    at: usize,
    /// How many bytes of the stream came before it.
    dropped: usize,
    line: usize,
    /// Where in the stream that line began.
    line_start: usize,
}

impl Parser<'_> {
    /// The builder limits how deep this goes.
    fn value(&mut self, builder: &mut Builder) -> Result<(), Error> {
        let value = match self.peek() {
            Some(b'"') => Value::Quoted(self.string()?),
            Some(b'{') => return self.collection(b'}', builder),
            Some(b'[') => return self.collection(b']', builder),
            _ => self.word()?,
        };
        builder.scalar(Node { line: self.line, value }, NO_ANCHOR)
    }

    fn collection(&mut self, closer: u8, builder: &mut Builder) -> Result<(), Error> {
        let is_map = closer == b'}';
        builder.begin(is_map, self.line, NO_ANCHOR)?;
        self.at += 1;
        let mut has_ended = self.take(closer);
        while !has_ended {
            if is_map {
                self.key(builder)?;
            }
            self.value(builder)?;
            has_ended = !self.take(b',');
            if has_ended && !self.take(closer) {
                return Err(self.expected(&format!("`,` or `{}`", char::from(closer))));
            }
        }
        builder.end()
    }

    fn key(&mut self, builder: &mut Builder) -> Result<(), Error> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a key in double quotes"));
        }
        let value = Value::Quoted(self.string()?);
        builder.scalar(Node { line: self.line, value }, NO_ANCHOR)?;
        if self.take(b':') { Ok(()) } else { Err(self.expected("`:`")) }
    }

    fn string(&mut self) -> Result<SmolStr, Error> {
        let (mut length, mut is_escaped) = (1, false);
        loop {
            length = self.find(length, |byte| byte == b'"' || byte == b'\\' || byte < b' ')?;
            match self.text.as_bytes().get(self.at + length) {
                Some(b'"') => break,
                Some(b'\\') => (length, is_escaped) = (length + 2, true),
                Some(_) => return Err(self.error("a string has a line break or control character")),
                None => return Err(self.cut_short()),
            }
        }
        let quoted = &self.text[self.at..=self.at + length];
        let text = if is_escaped {
            let text = serde_json::from_str::<String>(quoted);
            text.map_err(|_| self.error("a string has an invalid escape"))?.into()
        } else {
            SmolStr::new(&quoted[1..length])
        };
        self.at += length + 1;
        Ok(text)
    }

    /// A number, a boolean or null.
    fn word(&mut self) -> Result<Value, Error> {
        let length =
            self.find(0, |byte| !byte.is_ascii_alphanumeric() && !b"+-.".contains(&byte))?;
        let value = match &self.text[self.at..self.at + length] {
            "null" => Value::Null,
            word @ ("true" | "false") => Value::Plain(word.into()),
            word => match serde_json::from_str::<serde_json::Number>(word) {
                Ok(number) if number.is_f64() => {
                    Value::Plain(number.as_f64().unwrap_or_default().to_smolstr())
                }
                Ok(_) => Value::Plain(word.into()),
                Err(_) => return Err(self.expected("a value")),
            },
        };
        self.at += length;
        Ok(value)
    }

    /// How far into the token the first such byte is, from `start` on, or else the stream's end.
    fn find(&mut self, mut start: usize, is_end: impl Fn(u8) -> bool) -> Result<usize, Error> {
        loop {
            let token = &self.text.as_bytes()[self.at..];
            let rest = token.get(start..).unwrap_or_default();
            if let Some(offset) = rest.iter().position(|byte| is_end(*byte)) {
                return Ok(start + offset);
            }
            start = start.max(token.len());
            if start as u64 > limits::OBJECT_BYTES {
                let message = format!("one object {}", limits::too_large(limits::OBJECT_BYTES));
                return Err(Error::new(message).at(self.line));
            }
            if !self.read_more() {
                return Ok(start);
            }
        }
    }

    /// Passes over white space, and shows the byte that follows.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            let rest = &self.text.as_bytes()[self.at..];
            match rest.first().copied() {
                Some(b' ') => self.at += rest.iter().take_while(|byte| **byte == b' ').count(),
                Some(b'\t' | b'\r') => self.at += 1,
                Some(b'\n') => {
                    self.at += 1;
                    (self.line, self.line_start) = (self.line + 1, self.dropped + self.at);
                }
                None if self.read_more() => {}
                next => return next,
            }
        }
    }

    #[inline]
    fn take(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    /// Drops what has been parsed, and adds a chunk, if there is one.
    #[cold]
    fn read_more(&mut self) -> bool {
        let Some(chunk) = self.chunks.next() else { return false };
        self.text.drain(..self.at);
        self.text += &chunk;
        self.dropped += std::mem::take(&mut self.at);
        true
    }

    fn expected(&self, what: &str) -> Error {
        if self.at == self.text.len() {
            return self.cut_short();
        }
        self.error(&format!("expected {what}"))
    }

    fn cut_short(&self) -> Error {
        Error::new("is not JSON: it ends in the middle of a document; was it cut short?")
            .at(self.line)
    }

    fn error(&self, problem: &str) -> Error {
        let column = self.dropped + self.at - self.line_start + 1;
        Error::new(format!("is not JSON: {problem} at column {column}")).at(self.line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Document;

    /// Parses one character at a time, so that every token is split in every place.
    fn read(text: &str) -> Result<Vec<serde_json::Value>, Error> {
        let mut found = Vec::new();
        let mut sink = |root| {
            found.push(Document { file: "".into(), root }.decode()?);
            Ok(())
        };
        parse(&mut text.chars().map(String::from), &mut Builder::new(&mut sink, false))?;
        Ok(found)
    }

    #[test]
    fn agrees_with_serde_json_whatever_one_character_is_changed_to() {
        let sound = r#"{"a": [0, -12, 2.5, true, false, null, {}, []],
            "é\n": "\\\"😀\u00e9\ud83d\ude00", "long key of more than 23 bytes": {"b": ""}}"#;
        for (at, old) in sound.char_indices() {
            for new in ["", " ", "\n", "\"", "\\", ",", ":", "}", "]", "{", "[", "x", "é", "-"] {
                let text = format!("[{}{new}{}]", &sound[..at], &sound[at + old.len_utf8()..]);
                let documents = serde_json::Deserializer::from_str(&text).into_iter();
                let expected: Result<Vec<serde_json::Value>, _> = documents.collect();
                // Negative zero is read as zero.
                if !text.contains("-0") {
                    assert_eq!(read(&text).ok(), expected.ok(), "{text}");
                }
            }
        }
    }

    #[test]
    fn errors_give_line_and_column() {
        for (text, expected) in [
            ("{\"a\": 1\n  \"b\": 2}", ":2: is not JSON: expected `,` or `}` at column 3"),
            ("{\"a\": 1,}", ":1: is not JSON: expected a key in double quotes at column 9"),
            ("[\n01]", ":2: is not JSON: expected a value at column 1"),
            ("[\"a\n\"]", ":1: is not JSON: a string has a line break"),
            ("[\"\\q\"]", ":1: is not JSON: a string has an invalid escape at column 2"),
            ("[\n\"a\\", ":2: is not JSON: it ends in the middle"),
            ("[{},\n", ":2: is not JSON: it ends in the middle"),
        ] {
            let error = read(text).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
