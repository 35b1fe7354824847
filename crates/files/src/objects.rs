//! Kubernetes objects from a file or folder, one at a time.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::builder::{Builder, inherit_kind};
use crate::chunks::Chunks;
use crate::{Document, Error, Node, Value, json, limits, text, yaml};

/// This many bytes decide between JSON and YAML, which may also begin with a brace.
const PREVIEW: usize = 1 << 16;

type Each<'a> = &'a mut dyn FnMut(Document) -> Result<(), Error>;

/// How far a file has been read.
#[derive(Debug, Clone, Copy)]
pub struct Reading<'a> {
    /// Its name.
    pub file: &'a str,
    /// The bytes so far.
    pub bytes: u64,
    /// The bytes in all, unless it is a pipe.
    pub size: Option<u64>,
}

/// Hands over each object of a file, or of the YAML and JSON files in and below a folder, without
/// holding more than one. Lists are taken apart. An object with `items` that is no List follows them.
pub fn read_objects(
    path: &Path,
    each: impl FnMut(Document) -> Result<(), Error>,
) -> Result<(), Error> {
    read_objects_with_progress(path, &|_| {}, each).map(drop)
}

/// As [`read_objects`], and tells `progress` often how far it is. Returns the number of Lists, by
/// which an empty List differs from an empty file.
pub fn read_objects_with_progress(
    path: &Path,
    progress: &dyn Fn(Reading),
    mut each: impl FnMut(Document) -> Result<(), Error>,
) -> Result<usize, Error> {
    let in_file = |path: &Path, error: Error| error.in_file(&text::name_of(path));
    let mut files = Vec::new();
    if path != "-" && path.is_dir() {
        find_files(path, &mut files).map_err(|cause| in_file(path, Error::unreadable(&cause)))?;
        if files.is_empty() {
            return Err(in_file(path, Error::new("holds no .yaml, .yml or .json file")));
        }
        files.sort();
    } else {
        files.push(path.to_owned());
    }
    let read =
        |file: &PathBuf| read_file(file, progress, &mut each).map_err(|it| in_file(file, it));
    files.iter().map(read).sum()
}

/// As [`read_objects`], from text that is at hand. `file` names it in errors.
pub fn parse_objects(file: &str, text: &str) -> Result<Vec<Document>, Error> {
    let (mut objects, name) = (Vec::new(), file.into());
    let mut keep = |object| {
        objects.push(object);
        Ok(())
    };
    let mut sink = |node| hand_over(&name, node, &mut keep).map(drop);
    let parse = if json::begins(text, true) { json::parse } else { yaml::parse };
    let parsed = parse(&mut std::iter::once(text.to_owned()), &mut Builder::new(&mut sink, true));
    parsed.map_err(|error| error.in_file(file))?;
    Ok(objects)
}

fn find_files(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        let path = entry.path();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        // A link to a folder is not followed, since it may lead in a circle.
        if entry.file_type()?.is_dir() {
            find_files(&path, files)?;
        } else if ["yaml", "yml", "json"].iter().any(|known| extension == *known) {
            files.push(path);
        }
    }
    Ok(())
}

fn read_file(path: &Path, progress: &dyn Fn(Reading), each: Each) -> Result<usize, Error> {
    let file: Arc<str> = text::name_of(path).into();
    let size = path.metadata().ok().filter(|it| path != "-" && it.is_file()).map(|it| it.len());
    let (source, reading) =
        (text::open(path, limits::STREAM_BYTES)?, Reading { file: &file, bytes: 0, size });
    let mut chunks = Chunks::new(Counted { source, reading, progress }, limits::STREAM_BYTES);
    let mut start = String::new();
    while start.len() < PREVIEW
        && let Some(chunk) = chunks.next()
    {
        start += &chunk?;
    }
    let parse = if json::begins(&start, start.len() < PREVIEW) { json::parse } else { yaml::parse };

    let (mut undecodable, mut lists) = (None, 0);
    let rest = chunks.map_while(|next| next.map_err(|error| undecodable = Some(error)).ok());
    let mut sink = |node| hand_over(&file, node, each).map(|count| lists += count);
    let parsed =
        parse(&mut std::iter::once(start).chain(rest.fuse()), &mut Builder::new(&mut sink, true));
    // To the parser it looked as if the file had ended.
    undecodable.map_or(parsed, Err).map(|()| lists)
}

/// A source that tells how much of it has been read.
struct Counted<'a> {
    source: Box<dyn Read>,
    reading: Reading<'a>,
    progress: &'a dyn Fn(Reading),
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.reading.bytes += count as u64;
        (self.progress)(self.reading);
        Ok(count)
    }
}

/// Returns the number of Lists that it took apart.
fn hand_over(file: &Arc<str>, root: Node, each: Each) -> Result<usize, Error> {
    let kind = root.get("kind").and_then(Node::text).unwrap_or_default();
    let items = match root.get("items") {
        Some(items) if kind.is_empty() || kind.ends_with("List") => items.items(),
        _ if kind == "List" || matches!(root.value, Value::List(_)) => root.items(),
        _ => return each(Document { file: file.clone(), root }).map(|()| 0),
    };
    items.iter().cloned().try_fold(1, |lists, mut item| {
        inherit_kind(&mut item, &root);
        Ok(lists + hand_over(file, item, each)?)
    })
}
