//! Gives a tree the types that its reader asks for.

use std::cell::RefCell;

use serde::de::value::StrDeserializer;
use serde::de::{
    DeserializeSeed, Deserializer, Error as _, IntoDeserializer, MapAccess, SeqAccess, Visitor,
    value::MapAccessDeserializer,
};
use smol_str::SmolStr;

use crate::tree::is_same;
use crate::{Error, Node, Value};

#[derive(Clone, Copy)]
pub(crate) struct Typed<'a> {
    pub node: &'a Node,
    pub unknown: Unknown<'a>,
}

/// What becomes of a field that the type does not have.
#[derive(Clone, Copy)]
pub(crate) enum Unknown<'a> {
    Refuse,
    /// It is refused only if it looks like a slip of the pen.
    RefuseSlips,
    /// It is passed over, and listed with the fields that were expected.
    List(&'a RefCell<Vec<(*const Node, &'static [&'static str])>>),
}

impl<'a> Typed<'a> {
    pub(crate) fn read<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self).map_err(|error| error.at(self.node.line))
    }

    fn entries(self) -> Entries<'a> {
        Entries { rest: self.node.entries(), unknown: self.unknown }
    }

    fn items(self) -> Items<'a> {
        Items { list: self, index: 0 }
    }

    fn check_fields(self, known: &'static [&'static str]) -> Result<(), Error> {
        let is_slip = |key: &str, name: &str| {
            name.len() > 4
                && name.len().abs_diff(key.len()) <= 1
                && (name.eq_ignore_ascii_case(key) || is_one_edit_apart(name, key))
                && self.node.get(name).is_none()
        };
        // As in Compose files, keys that begin with `x-` are a place for anchors.
        let mut others = (self.node.entries().iter()).filter(|(key, _)| {
            !known.iter().any(|name| is_same(name, key)) && !key.starts_with("x-")
        });
        let wrong = match self.unknown {
            Unknown::Refuse => others.next(),
            Unknown::RefuseSlips => {
                others.find(|(key, _)| known.iter().any(|name| is_slip(key, name)))
            }
            Unknown::List(list) => {
                list.borrow_mut().extend(others.map(|(_, node)| (std::ptr::from_ref(node), known)));
                None
            }
        };
        wrong.map_or(Ok(()), |(key, node)| Err(Error::unknown_field(key, known).at(node.line)))
    }
}

/// Whether one letter is added, missing or wrong, or two are swapped. It is asked of every field
/// that is passed over, so it builds no table of distances.
fn is_one_edit_apart(a: &str, b: &str) -> bool {
    let same = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    match (&a.as_bytes()[same..], &b.as_bytes()[same..]) {
        ([], []) => false,
        ([], rest) | (rest, []) => rest.len() == 1,
        ([a0, a1, a @ ..], [b0, b1, b @ ..]) if a0 == b1 && a1 == b0 && a == b => true,
        (a, b) => a[1..] == b[1..] || a[1..] == *b || *a == b[1..],
    }
}

fn visit_number<'a, V: Visitor<'a>>(number: &serde_json::Number, to: V) -> Result<V::Value, Error> {
    match (number.as_u64(), number.as_i64()) {
        (Some(whole), _) => to.visit_u64(whole),
        (_, Some(whole)) => to.visit_i64(whole),
        _ => to.visit_f64(number.as_f64().unwrap_or_default()),
    }
}

macro_rules! forward {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
            self.$target(visitor)
        }
    )*};
}

impl<'a> Deserializer<'a> for Typed<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::Null => visitor.visit_unit(),
            Value::Quoted(text) => visitor.visit_str(text),
            Value::Plain(text) => match (&**text, self.node.number()) {
                (_, Some(number)) => visit_number(&number, visitor),
                ("true" | "True" | "TRUE", _) => visitor.visit_bool(true),
                ("false" | "False" | "FALSE", _) => visitor.visit_bool(false),
                _ => visitor.visit_str(text),
            },
            Value::List(_) => visitor.visit_seq(self.items()),
            Value::Map(_) => visitor.visit_map(self.entries()),
        }
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.boolean() {
            Some(value) => visitor.visit_bool(value),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.number() {
            Some(number) => visit_number(&number, visitor),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::Null => visitor.visit_str(""),
            Value::Plain(text) => visitor.visit_str(text),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.value {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.value {
            Value::Null => visitor.visit_seq(self.items()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.value {
            Value::Null => visitor.visit_map(self.entries()),
            Value::List(_) => Err(Error::invalid_type(serde::de::Unexpected::Seq, &visitor)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.check_fields(fields)?;
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match (self.node.text(), self.node.entries()) {
            (Some(text), _) => visitor.visit_enum(text.into_deserializer()),
            (_, [_]) => visitor.visit_enum(MapAccessDeserializer::new(self.entries())),
            _ => Err(Error::new(format!("expected one of {}", variants.join(", ")))),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward!(deserialize_f64: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_f32);
    forward!(deserialize_str: deserialize_string deserialize_char deserialize_identifier);

    serde::forward_to_deserialize_any!(<V: Visitor<'a>> bytes byte_buf unit unit_struct tuple tuple_struct);
}

struct Items<'a> {
    list: Typed<'a>,
    index: usize,
}

impl<'a> SeqAccess<'a> for Items<'a> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let index = self.index;
        self.index += 1;
        let item = self.list.node.items().get(index);
        let item = item.map(|node| Typed { node, ..self.list }.read(seed)).transpose();
        item.map_err(|error| error.under(&format!("[{index}]")))
    }
}

struct Entries<'a> {
    rest: &'a [(SmolStr, Node)],
    unknown: Unknown<'a>,
}

impl<'a> MapAccess<'a> for Entries<'a> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some((key, node)) = self.rest.first() else { return Ok(None) };
        let key = seed.deserialize(StrDeserializer::<Error>::new(key));
        key.map(Some).map_err(|error| error.at(node.line))
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let (key, node) = self.rest.split_off_first().ok_or_else(|| Error::new("has no value"))?;
        Typed { node, unknown: self.unknown }.read(seed).map_err(|error| error.under(key))
    }
}
