//! Parses JSON as a stream. Unlike in YAML, documents may follow each other with nothing between.
//!
//! `serde_json` reads a stream byte by byte, and tells no line until it fails. So the structure is
//! scanned here, and only escapes and unusual numbers are left to it.

use serde::de::IgnoredAny;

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
    #[inline(always)]
    fn value(&mut self, builder: &mut Builder) -> Result<(), Error> {
        match self.peek() {
            Some(b'"') => self.string(builder),
            Some(b'{') => self.collection(b'}', builder),
            Some(b'[') => self.collection(b']', builder),
            _ => self.word(builder),
        }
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

    #[inline(always)]
    fn key(&mut self, builder: &mut Builder) -> Result<(), Error> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a key in double quotes"));
        }
        self.string(builder)?;
        if self.take(b':') { Ok(()) } else { Err(self.expected("`:`")) }
    }

    #[inline(always)]
    fn string(&mut self, builder: &mut Builder) -> Result<(), Error> {
        let start = self.at + 1;
        let end = start + plain_length(&self.text.as_bytes()[start..]);
        if self.text.as_bytes().get(end) != Some(&b'"') {
            return self.unusual_string(builder);
        }
        self.at = end + 1;
        builder.text(&self.text[start..end], true, self.line)
    }

    /// One that has escapes, goes on in the next chunk, or is wrong.
    #[cold]
    fn unusual_string(&mut self, builder: &mut Builder) -> Result<(), Error> {
        let mut length = 1;
        loop {
            length = self.find(length, |byte| byte == b'"' || byte == b'\\' || byte < b' ')?;
            match self.text.as_bytes().get(self.at + length) {
                Some(b'"') => break,
                Some(b'\\') => length += 2,
                Some(_) => return Err(self.error("a string has a line break or control character")),
                None => return Err(self.cut_short()),
            }
        }
        let text = serde_json::from_str::<String>(&self.text[self.at..=self.at + length]);
        let text = text.map_err(|_| self.error("a string has an invalid escape"))?;
        self.at += length + 1;
        builder.text(&text, true, self.line)
    }

    /// A number, a boolean or null.
    fn word(&mut self, builder: &mut Builder) -> Result<(), Error> {
        let is_end =
            |byte: u8| !byte.is_ascii_alphanumeric() && !matches!(byte, b'+' | b'-' | b'.');
        let length = self.find(0, is_end)?;
        let (word, line) = (&self.text[self.at..self.at + length], self.line);
        let is_whole = word.bytes().all(|byte| byte.is_ascii_digit()) && !word.starts_with('0');
        match word {
            "null" => builder.scalar(Node { line, value: Value::Null }, NO_ANCHOR)?,
            "true" | "false" | "0" => builder.text(word, false, line)?,
            _ if is_whole && !word.is_empty() => builder.text(word, false, line)?,
            _ => {
                let number = serde_json::from_str::<serde_json::Number>(word);
                let number = number.map_err(|_| self.expected("a value"))?;
                let fraction = number.as_f64().filter(|_| number.is_f64()).map(|it| it.to_string());
                builder.text(fraction.as_deref().unwrap_or(word), false, line)?;
            }
        }
        self.at += length;
        Ok(())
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
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        match self.text.as_bytes().get(self.at) {
            Some(&byte) if byte > b' ' => Some(byte),
            _ => self.pass_white_space(),
        }
    }

    fn pass_white_space(&mut self) -> Option<u8> {
        loop {
            let rest = &self.text.as_bytes()[self.at..];
            match rest.first().copied() {
                Some(b' ') => self.at += leading_spaces(rest),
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

    #[inline(always)]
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

/// A word with this byte in each of its eight places.
const fn repeated(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

/// How many bytes come before a quote, a backslash or a control character. It looks at eight at a
/// time, and so may stop short of the end.
#[inline(always)]
fn plain_length(bytes: &[u8]) -> usize {
    // The lowest byte that is below the bound borrows, which sets its high bit.
    let below = |word: u64, bound| word.wrapping_sub(repeated(bound)) & !word & repeated(0x80);
    let mut length = 0;
    for eight in bytes.as_chunks::<8>().0 {
        let word = u64::from_le_bytes(*eight);
        let ends =
            below(word ^ repeated(b'"'), 1) | below(word ^ repeated(b'\\'), 1) | below(word, b' ');
        if ends != 0 {
            return length + ends.trailing_zeros() as usize / 8;
        }
        length += 8;
    }
    length
}

/// Half of what kubectl writes is indentation.
fn leading_spaces(bytes: &[u8]) -> usize {
    let length = 8 * bytes.as_chunks::<8>().0.iter().take_while(|it| **it == [b' '; 8]).count();
    length + bytes[length..].iter().take_while(|byte| **byte == b' ').count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Document;

    /// Parses it whole, and one character at a time, so that every token is split in every place.
    fn read(text: &str) -> Result<Vec<serde_json::Value>, Error> {
        let whole = read_chunks(&mut std::iter::once(text.to_owned()));
        assert_eq!(whole, read_chunks(&mut text.chars().map(String::from)), "{text}");
        whole
    }

    fn read_chunks(
        chunks: &mut dyn Iterator<Item = String>,
    ) -> Result<Vec<serde_json::Value>, Error> {
        let mut found = Vec::new();
        let mut sink = |root| {
            found.push(Document { file: "".into(), root }.decode()?);
            Ok(())
        };
        parse(chunks, &mut Builder::new(&mut sink, false))?;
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
