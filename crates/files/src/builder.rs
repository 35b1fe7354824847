//! Builds trees from what either parser reports, within the limits.

use std::collections::{HashMap, HashSet};
use std::vec::Drain;

use smol_str::SmolStr;

use crate::{Error, Node, Value, limits};

/// Takes each finished document or item.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(Node) -> Result<(), Error>;

/// What a value would come to with its aliases written out.
#[derive(Clone, Copy, Default)]
struct Size {
    bytes: u64,
    depth: usize,
}

/// A list or map that has not ended. A map's children are its keys and values in turn.
struct Open {
    line: usize,
    is_map: bool,
    anchor: usize,
    size: Size,
    /// Where in the builder's `children` its own begin.
    first: usize,
}

pub(crate) struct Builder<'a> {
    sink: Sink<'a>,
    splits_lists: bool,
    allows_repeats: bool,
    open: Vec<Open>,
    /// Those of every open list and map, outermost first.
    children: Vec<Node>,
    anchors: HashMap<usize, (Node, Size)>,
    written: u64,
    aliased: u64,
}

/// What each value counts for, beside its text.
const OVERHEAD: u64 = 8;
/// So many keys are quicker to compare with each other than to hash.
const FEW_KEYS: usize = 32;
/// The anchor of a value that has none.
pub(crate) const NO_ANCHOR: usize = 0;

impl<'a> Builder<'a> {
    /// With `splits_lists`, each object of a Kubernetes List goes to the sink as soon as it ends.
    pub(crate) fn new(sink: Sink<'a>, splits_lists: bool) -> Self {
        let (open, children, anchors) = Default::default();
        Self {
            sink,
            splits_lists,
            allows_repeats: false,
            open,
            children,
            anchors,
            written: 0,
            aliased: 0,
        }
    }

    /// Whether the last of a key that is given twice holds, where that would be an error.
    pub(crate) fn allowing_repeats(self, allows_repeats: bool) -> Self {
        Self { allows_repeats, ..self }
    }

    /// Adds a scalar that has no anchor. Most of a dump passes through here.
    #[inline(always)]
    pub(crate) fn text(&mut self, text: &str, is_quoted: bool, line: usize) -> Result<(), Error> {
        let node = || {
            let text = SmolStr::new(text);
            Node { line, value: if is_quoted { Value::Quoted(text) } else { Value::Plain(text) } }
        };
        let bytes = text.len() as u64 + OVERHEAD;
        // So deep, it is neither a document nor an item of a List.
        if let [_, _, .., parent] = &mut self.open[..]
            && parent.size.bytes + bytes <= limits::OBJECT_BYTES
        {
            parent.size.bytes += bytes;
            self.written += bytes;
            self.children.extend(std::iter::once_with(node));
            return Ok(());
        }
        self.scalar(node(), NO_ANCHOR)
    }

    pub(crate) fn scalar(&mut self, node: Node, anchor: usize) -> Result<(), Error> {
        let bytes = node.text().map_or(0, str::len) as u64 + OVERHEAD;
        self.written += bytes;
        self.add(node, Size { bytes, depth: 0 }, anchor)
    }

    pub(crate) fn begin(&mut self, is_map: bool, line: usize, anchor: usize) -> Result<(), Error> {
        self.check_depth(1, line)?;
        self.written += OVERHEAD;
        let size = Size { bytes: OVERHEAD, depth: 1 };
        self.open.push(Open { line, is_map, anchor, size, first: self.children.len() });
        Ok(())
    }

    pub(crate) fn end(&mut self) -> Result<(), Error> {
        let Some(Open { line, is_map, anchor, size, first }) = self.open.pop() else {
            return Ok(());
        };
        let children = self.children.drain(first..);
        let value = if is_map {
            map_of(children, self.allows_repeats)?
        } else {
            Value::List(children.collect())
        };
        self.add(Node { line, value }, size, anchor)
    }

    pub(crate) fn alias(&mut self, anchor: usize, line: usize) -> Result<(), Error> {
        let circular = || Error::new("an alias stands within its own anchor").at(line);
        let (node, size) = self.anchors.get(&anchor).cloned().ok_or_else(circular)?;
        self.check_depth(size.depth, line)?;
        self.aliased += size.bytes;
        if self.aliased > limits::ALIAS_BYTES + limits::ALIAS_RATIO * self.written {
            let ratio = limits::ALIAS_RATIO;
            let message = format!("aliases expand past the limit of {ratio} times the file's size");
            return Err(Error::new(message).at(line));
        }
        self.add(Node { line, ..node }, size, NO_ANCHOR)
    }

    fn check_depth(&self, more: usize, line: usize) -> Result<(), Error> {
        if self.open.len() + more > limits::DEPTH {
            let message = format!("is nested deeper than the limit of {}", limits::DEPTH);
            return Err(Error::new(message).at(line));
        }
        Ok(())
    }

    fn add(&mut self, mut node: Node, size: Size, anchor: usize) -> Result<(), Error> {
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, (node.clone(), size));
        }
        if self.splits_lists && self.is_list_item(&mut node) {
            return (self.sink)(node);
        }
        let Some(parent) = self.open.last_mut() else {
            self.anchors.clear();
            return if matches!(node.value, Value::Null) { Ok(()) } else { (self.sink)(node) };
        };
        parent.size.bytes += size.bytes;
        parent.size.depth = parent.size.depth.max(size.depth + 1);
        if parent.size.bytes > limits::OBJECT_BYTES {
            let message = format!("one object {}", limits::too_large(limits::OBJECT_BYTES));
            return Err(Error::new(message).at(node.line));
        }
        self.children.push(node);
        Ok(())
    }

    /// The API server leaves the kind off a list's items, and kubectl writes the list's own kind
    /// after them. An item whose kind is not known yet stays in its list.
    fn is_list_item(&self, node: &mut Node) -> bool {
        match &self.open[..] {
            [list] => !list.is_map,
            [root, list] if root.is_map && !list.is_map => {
                let fields = &self.children[..list.first];
                if fields.last().and_then(Node::text) != Some("items") {
                    return false;
                }
                if node.get("kind").is_none()
                    && let Ok(value) = map_of(fields.to_vec().drain(..), self.allows_repeats)
                {
                    inherit_kind(node, &Node { line: root.line, value });
                }
                node.get("kind").is_some()
            }
            _ => false,
        }
    }
}

/// Makes a Pod of an item of a PodList, and so on.
pub(crate) fn inherit_kind(item: &mut Node, list: &Node) {
    let kind = list.get("kind").and_then(Node::text).and_then(|kind| kind.strip_suffix("List"));
    let (Some(kind), Some(version)) = (kind, list.get("apiVersion")) else { return };
    if !kind.is_empty() && item.get("kind").is_none() {
        let kind = Node { line: item.line, value: Value::Quoted(kind.into()) };
        let inherited = [("kind".into(), kind), ("apiVersion".into(), version.clone())];
        item.value = Value::Map(item.entries().iter().cloned().chain(inherited).collect());
    }
}

fn map_of(mut children: Drain<Node>, allows_repeats: bool) -> Result<Value, Error> {
    if !has_simple_keys(children.as_slice()) {
        return merged_map_of(children, allows_repeats);
    }
    let count = children.len() / 2;
    let entry = |_| match (children.next(), children.next()) {
        (Some(Node { line, value: Value::Plain(key) | Value::Quoted(key) }), Some(node)) => {
            (key, Node { line, ..node })
        }
        _ => unreachable!("each key is text, and has a value"),
    };
    // A range has a known length, so the entries are allocated once.
    Ok(Value::Map((0..count).map(entry).collect()))
}

/// Whether the keys are few, all text, and neither merge nor repeat, as those of most maps are.
fn has_simple_keys(children: &[Node]) -> bool {
    let (entries, _) = children.as_chunks::<2>();
    // Keys that differ in their length or last byte need not be compared.
    let mut seen = 0_u128;
    let is_simple = |(at, [key, _]): (usize, &[Node; 2])| {
        let Some(key) = key.text().filter(|key| *key != "<<") else { return false };
        let bit = 1 << ((key.len() * 11 + usize::from(key.bytes().last().unwrap_or(0))) % 128);
        let may_repeat = seen & bit != 0;
        seen |= bit;
        !may_repeat || entries[..at].iter().all(|[other, _]| other.text() != Some(key))
    };
    entries.len() <= FEW_KEYS && entries.iter().enumerate().all(is_simple)
}

fn merged_map_of(mut children: Drain<Node>, allows_repeats: bool) -> Result<Value, Error> {
    let mut entries: Vec<(SmolStr, Node)> = Vec::with_capacity(children.len() / 2);
    let mut merged = Vec::new();
    let mut seen = HashSet::with_capacity(children.len() / 2);
    while let (Some(Node { line, value: key }), Some(node)) = (children.next(), children.next()) {
        match key {
            Value::Plain(key) if &*key == "<<" => match &node.value {
                Value::List(maps) => merged.extend(maps.iter().cloned()),
                _ => merged.push(node),
            },
            Value::Plain(key) | Value::Quoted(key) => {
                if !seen.insert(key.clone()) && !allows_repeats {
                    let message =
                        "is given twice; if two documents meet here, put --- between them";
                    return Err(Error::new(message).at(line).under(&key));
                }
                entries.push((key, Node { line, ..node }));
            }
            _ => return Err(Error::new("a key must be text; is this a template?").at(line)),
        }
    }
    if entries.len() > seen.len() {
        let mut later = HashSet::new();
        entries.reverse();
        entries.retain(|(key, _)| later.insert(key.clone()));
        entries.reverse();
    }
    for map in merged {
        let Value::Map(more) = map.value else {
            return Err(Error::new("only maps can be merged with <<").at(map.line));
        };
        entries.extend(more.iter().filter(|(key, _)| seen.insert(key.clone())).cloned());
    }
    Ok(Value::Map(entries.into()))
}
