//! One document, and where it came from.

use std::cell::RefCell;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::builder::Builder;
use crate::typed::{Typed, Unknown};
use crate::{Error, Node, Value, did_you_mean, json, text, yaml};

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
        Self::build(file, text, false)
    }

    /// As [`Self::parse`], but of a key that is given twice the last holds, as it does in Go.
    pub fn parse_allowing_repeats(file: &str, text: &str) -> Result<Self, Error> {
        Self::build(file, text, true)
    }

    fn build(file: &str, text: &str, allows_repeats: bool) -> Result<Self, Error> {
        let mut found = None;
        let mut sink = |node: Node| {
            let line = node.line;
            let second = || Error::new("a second document begins here, but only one is read");
            found.replace(node).map_or(Ok(()), |_| Err(second().at(line)))
        };
        let mut builder = Builder::new(&mut sink, false).allowing_repeats(allows_repeats);
        let parse = if json::begins(text, true) { json::parse } else { yaml::parse };
        let parsed = parse(&mut std::iter::once(text.to_owned()), &mut builder);
        let root = parsed.and_then(|()| found.ok_or_else(|| Error::new("is empty")));
        Ok(Self { file: file.into(), root: root.map_err(|error| error.in_file(file))? })
    }

    /// The tree.
    pub fn root(&self) -> &Node {
        &self.root
    }

    /// The name of its file.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The text of a field such as `metadata.name`; empty if there is none.
    pub fn text(&self, field: &str) -> &str {
        self.find(field).ok().and_then(Node::text).unwrap_or_default()
    }

    /// Reads the whole as `T`, and refuses fields that `T` does not have.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let typed = Typed { node: &self.root, unknown: Unknown::Refuse };
        typed.read(PhantomData).map_err(|error| error.in_file(&self.file))
    }

    /// Reads the whole as `T`, with a warning for each field that `T` does not have.
    pub fn decode_leniently<T: DeserializeOwned>(&self) -> Result<(T, Vec<Error>), Error> {
        let list = RefCell::default();
        let typed = Typed { node: &self.root, unknown: Unknown::List(&list) };
        let value = typed.read(PhantomData).map_err(|error| error.in_file(&self.file))?;
        let unknown: HashMap<_, _> = list.into_inner().into_iter().collect();
        let warnings = warn_of(&self.root, &unknown).into_iter();
        Ok((value, warnings.map(|warning| warning.in_file(&self.file)).collect()))
    }

    /// A field as a document of its own, which keeps its lines. An absent one is empty.
    pub fn part(&self, field: &str) -> Self {
        let empty = |around: &Node| Node { line: around.line, value: Value::Null };
        Self { file: self.file.clone(), root: self.find(field).map_or_else(empty, Node::clone) }
    }

    /// The document less a field such as `spec.template`. The rest is shared, not copied.
    #[must_use]
    pub fn without(&self, field: &str) -> Self {
        Self { file: self.file.clone(), root: self.root.without(field) }
    }

    /// Drops the fields that are null, which to Kubernetes are absent.
    #[must_use]
    pub fn without_nulls(self) -> Self {
        Self { root: self.root.without_nulls(), ..self }
    }

    /// Reads a field, or the whole for `""`, as a `T` that names only some of its fields. Others are
    /// passed over, unless they are one letter away from a missing one.
    pub fn pick<T: DeserializeOwned>(&self, field: &str) -> Result<Option<T>, Error> {
        let Ok(node) = self.find(field) else { return Ok(None) };
        let read = Typed { node, unknown: Unknown::RefuseSlips }.read(PhantomData);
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

/// Finds the unknown fields in the tree, to name each by its path.
fn warn_of(node: &Node, unknown: &HashMap<*const Node, &[&str]>) -> Vec<Error> {
    let mut warnings = Vec::new();
    for (key, field) in node.entries() {
        let found = match unknown.get(&std::ptr::from_ref(field)) {
            Some(known) => {
                let hint = did_you_mean(key, known.iter().copied());
                vec![Error::new(format!("unknown field, ignored{hint}")).at(field.line)]
            }
            None => warn_of(field, unknown),
        };
        warnings.extend(found.into_iter().map(|warning| warning.under(key)));
    }
    for (index, item) in node.items().iter().enumerate() {
        let found = warn_of(item, unknown).into_iter();
        warnings.extend(found.map(|warning| warning.under(&format!("[{index}]"))));
    }
    warnings
}
