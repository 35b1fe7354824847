//! One document, and where it came from.

use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::builder::Builder;
use crate::typed::Typed;
use crate::{Error, Node, json, text, yaml};

/// Reads a file of one document, and refuses fields that `T` does not have.
pub fn read_document<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    Document::read(path)?.decode()
}

/// A parsed document, or an item of a List.
#[derive(Debug, Clone)]
pub struct Document {
    pub(crate) file: Arc<str>,
    pub(crate) root: Node,
}

impl Document {
    /// Reads a file of one document.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(&text::name_of(path), &text::read_text(path)?)
    }

    /// Parses the text of one document. `file` names it in errors.
    pub fn parse(file: &str, text: &str) -> Result<Self, Error> {
        let mut found = None;
        let mut sink = |node: Node| {
            let line = node.line;
            let second = || Error::new("a second document begins here, but only one is read");
            found.replace(node).map_or(Ok(()), |_| Err(second().at(line)))
        };
        let mut builder = Builder::new(&mut sink, false);
        let parse = if json::begins(text, true) { json::parse } else { yaml::parse };
        let parsed = parse(text.chars(), &mut builder);
        let root = parsed.and_then(|()| found.ok_or_else(|| Error::new("is empty")));
        Ok(Self { file: file.into(), root: root.map_err(|error| error.in_file(file))? })
    }

    /// The tree.
    pub fn root(&self) -> &Node {
        &self.root
    }

    /// The text of a field such as `metadata.name`; empty if there is none.
    pub fn text(&self, field: &str) -> &str {
        self.find(field).ok().and_then(Node::text).unwrap_or_default()
    }

    /// Reads the whole as `T`, and refuses fields that `T` does not have.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let typed = Typed { node: &self.root, strict: true };
        typed.read(PhantomData).map_err(|error| error.in_file(&self.file))
    }

    /// Reads a field, or the whole for `""`, as a `T` that names only some of its fields. Others are
    /// passed over, unless they are one letter away from a missing one.
    pub fn pick<T: DeserializeOwned>(&self, field: &str) -> Result<Option<T>, Error> {
        let Ok(node) = self.find(field) else { return Ok(None) };
        let read = Typed { node, strict: false }.read(PhantomData);
        read.map_err(|error| if field.is_empty() { error } else { error.under(field) })
            .map_err(|error| error.in_file(&self.file))
    }

    /// An error at a field such as `groups[0].max`, on its line or that of the nearest around it.
    pub fn error(&self, field: &str, message: impl Into<String>) -> Error {
        let (Ok(node) | Err(node)) = self.find(field);
        let error = Error { field: field.to_owned(), ..Error::new(message) };
        error.at(node.line).in_file(&self.file)
    }

    fn find(&self, field: &str) -> Result<&Node, &Node> {
        let mut steps = field.split(['.', '[', ']']).filter(|step| !step.is_empty());
        steps.try_fold(&self.root, |node, step| {
            node.get(step).or_else(|| node.items().get(step.parse::<usize>().ok()?)).ok_or(node)
        })
    }
}
