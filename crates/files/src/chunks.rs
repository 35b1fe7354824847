//! Streams the text of a file in chunks, with every line ending as `\n`.

use std::io::Read;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::{Error, limits};

const CHUNK_BYTES: u64 = 32 << 10;
const NOT_TEXT: &str = "is not UTF-8, or UTF-16 with a byte-order mark: save it as UTF-8";
/// The first byte of a byte-order mark in UTF-8.
const MARK_BYTE: u8 = 0xef;

/// Reads UTF-8, or the encoding that a byte-order mark names, and refuses what is not text.
pub(crate) struct Chunks<R> {
    decoder: DecodeReaderBytes<R, Vec<u8>>,
    /// What has been read beyond the last whole character.
    rest: Vec<u8>,
    decoded_bytes: u64,
    most_bytes: u64,
    line: usize,
    previous: char,
}

impl<R: Read> Chunks<R> {
    pub(crate) fn new(source: R, most_bytes: u64) -> Self {
        let decoder =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        let rest = Vec::with_capacity(CHUNK_BYTES as usize);
        Self { decoder, rest, decoded_bytes: 0, most_bytes, line: 1, previous: '\n' }
    }

    fn read(&mut self) -> Result<Option<String>, Error> {
        let read = (&mut self.decoder).take(CHUNK_BYTES).read_to_end(&mut self.rest);
        self.decoded_bytes += read.map_err(|cause| Error::unreadable(&cause))? as u64;
        if self.decoded_bytes > self.most_bytes {
            return Err(Error::new(limits::too_large(self.most_bytes)));
        }
        if self.rest.is_empty() {
            return Ok(None);
        }
        // What precedes a bad byte is handed over first, so that the error has the right line.
        let text = leading_text(&self.rest);
        if text.is_empty() {
            return Err(Error::new(NOT_TEXT).at(self.line));
        }
        let (used, chunk) = (text.len(), normalize(text, &mut self.previous));
        self.rest.drain(..used);
        self.line += memchr::memchr_iter(b'\n', chunk.as_bytes()).count();
        Ok(Some(chunk))
    }
}

impl<R: Read> Iterator for Chunks<R> {
    type Item = Result<String, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// As much as is UTF-8 and has no zero byte.
fn leading_text(bytes: &[u8]) -> &str {
    let bytes = &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())];
    let valid = |error: std::str::Utf8Error| str::from_utf8(&bytes[..error.valid_up_to()]);
    str::from_utf8(bytes).or_else(valid).unwrap_or_default()
}

/// Ends every line with `\n`. Files that were joined have a mark at the start of each, which goes.
fn normalize(mut text: &str, previous: &mut char) -> String {
    let mut normal = String::with_capacity(text.len());
    loop {
        let end = memchr::memchr2(b'\r', MARK_BYTE, text.as_bytes()).unwrap_or(text.len());
        let (plain, rest) = text.split_at(end);
        normal += plain.strip_prefix('\n').filter(|_| *previous == '\r').unwrap_or(plain);
        *previous = plain.chars().next_back().unwrap_or(*previous);
        let Some(special) = rest.chars().next() else { return normal };
        match (std::mem::replace(previous, special), special) {
            ('\r' | '\n' | '\u{feff}', '\u{feff}') => {}
            (_, '\r') => normal.push('\n'),
            _ => normal.push(special),
        }
        text = &rest[special.len_utf8()..];
    }
}
