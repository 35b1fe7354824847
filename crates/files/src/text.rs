//! Opens files, pipes and standard input as text.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::chunks::Chunks;
use crate::{Error, limits};

/// The text of each pipe that was read, since a pipe gives it only once.
static KEPT: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());

/// Reads a text file in UTF-8, or in UTF-16 with a byte-order mark. Lines end in `\n`.
/// A regular file is read afresh each time. Standard input or a pipe gives its first text again.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let read = || decode_text(&name_of(path), open(path, limits::TEXT_BYTES)?);
    let is_pipe = path == "-" || path.metadata().is_ok_and(|it| !it.is_file());
    if !is_pipe {
        return read();
    }
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(match kept.entry(path.to_owned()) {
        Entry::Occupied(known) => known.get().clone(),
        Entry::Vacant(new) => new.insert(read()?).clone(),
    })
}

/// As [`read_text`], but `-` is a file like any other.
pub fn read_named_file(path: &Path) -> Result<String, Error> {
    read_text(if path == "-" { Path::new("./-") } else { path })
}

/// As [`read_text`], from any source. `file` names it in errors.
pub fn decode_text(file: &str, source: impl Read) -> Result<String, Error> {
    let text: Result<String, Error> = Chunks::new(source, limits::TEXT_BYTES).collect();
    text.map_err(|error| error.in_file(file))
}

pub(crate) fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

pub(crate) fn open(path: &Path, most_bytes: u64) -> Result<Box<dyn Read>, Error> {
    if path == "-" {
        return Ok(Box::new(io::stdin()));
    }
    let error = match File::open(path).and_then(|file| Ok((file.metadata()?.len(), file))) {
        Ok((size, file)) if size <= most_bytes => return Ok(Box::new(file)),
        Ok(_) => Error::new(limits::too_large(most_bytes)),
        Err(cause) => Error::unreadable(&cause),
    };
    Err(error.in_file(&name_of(path)))
}
