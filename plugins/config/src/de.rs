//! Deserializes any type from a [`Node`], with errors that point into the user's file.
//!
//! It is stricter than the `ron` crate in one way, since an unknown setting is always an error,
//! and more lenient in three: `Some` may be left out, so may empty brackets, and the first
//! settings of a struct may be given without their names.

use std::{cell::Cell, sync::Arc};

use inoculate_core::{Place, Problem};
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor, value},
};

use crate::node::{Compound, Node, Shape};

thread_local! {
    /// Serde passes only plain data from a deserializer to a type, and flattens errors on the way
    /// back. A whole node, and a problem with its place, go around it.
    static NODE: Cell<Option<Node>> = const { Cell::new(None) };
    static PROBLEM: Cell<Option<Problem>> = const { Cell::new(None) };
}

const WHOLE_NODE: &str = "$inoculate::Node";

impl Node {
    /// The `T` that this node describes.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        self.feed(std::marker::PhantomData)
    }

    /// Implements [`Deserialize`] for a type that checks its node or keeps its place.
    pub fn convert<'de, D: Deserializer<'de>, T>(
        deserializer: D,
        convert: impl FnOnce(&Node) -> Result<T, Problem>,
    ) -> Result<T, D::Error> {
        let node = Node::deserialize(deserializer)?;
        convert(&node).map_err(|problem| Self::error(problem.at(&node.place)))
    }

    /// A deserializer's error, from which the reader gets `problem` back whole.
    pub fn error<E: de::Error>(problem: Problem) -> E {
        let error = E::custom(&problem);
        PROBLEM.set(Some(problem));
        error
    }

    fn feed<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value, Problem> {
        let result = seed.deserialize(Reader(self));
        let exact = PROBLEM.take();
        result.map_err(|problem| exact.unwrap_or(problem).at(&self.place))
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_unit_struct(WHOLE_NODE, de::IgnoredAny)?;
        let message =
            "this setting must be read straight from RON, with no `flatten` or `untagged`";
        NODE.take().ok_or_else(|| de::Error::custom(message))
    }
}

#[derive(Clone, Copy)]
struct Reader<'a>(&'a Node);

impl<'a> Reader<'a> {
    fn compound(self, expected: &str) -> Result<&'a Compound, Problem> {
        match &self.0.shape {
            Shape::Compound(compound) => Ok(compound),
            _ => Err(Problem::bad_input(format!("expected {expected}"))),
        }
    }

    /// The settings in brackets, by the names in `fields`.
    fn settings(self, fields: &'static [&'static str]) -> Result<Fields<'a>, Problem> {
        let Compound { positional, named, .. } = self.compound("settings in round brackets")?;
        if let Some(extra) = positional.get(fields.len()) {
            return Err(Problem::bad_input("this value is one too many").at(&extra.place));
        }
        if let Some((key, (place, _))) = named.iter().find(|(key, _)| !fields.contains(&&key[..])) {
            return Err(Problem::unknown("setting", key, fields).at(place));
        }
        // An override names a setting that the file may have given by position.
        let is_overridden = |key: &str, node: &Node| {
            named
                .get(key)
                .is_some_and(|(place, _)| !Arc::ptr_eq(place.source(), node.place.source()))
        };
        let positional =
            fields.iter().zip(positional).filter(|(key, node)| !is_overridden(key, node));
        let positional = positional.map(|(&key, node)| (key, &node.place, node));
        let named = named.iter().map(|(key, (place, node))| (&key[..], place, node));
        Ok(Fields::new(positional.chain(named)))
    }

    /// The `x` of `Name(x)`.
    fn only_value(self) -> Option<&'a Node> {
        match &self.0.shape {
            Shape::Compound(Compound { positional, named, .. }) if named.is_empty() => {
                positional.first().filter(|_| positional.len() == 1)
            }
            _ => None,
        }
    }
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.0.shape {
            Shape::Bool(value) => visitor.visit_bool(*value),
            Shape::Integer(value) => match u64::try_from(*value) {
                Ok(value) => visitor.visit_u64(value),
                Err(_) => visitor.visit_i64(*value as i64),
            },
            Shape::Float(value) => visitor.visit_f64(*value),
            Shape::Text(text) => visitor.visit_str(text),
            Shape::List(items) => visit_items(items, visitor),
            Shape::Compound(Compound { name: Some(name), .. }) if name == "None" => {
                visitor.visit_unit()
            }
            Shape::Compound(Compound { name: Some(name), .. }) => {
                Err(de::Error::invalid_type(de::Unexpected::Other(&format!("`{name}`")), &visitor))
            }
            Shape::Compound(Compound { positional, named, .. }) if !positional.is_empty() => {
                match named.first() {
                    Some((_, (place, _))) => Err(Problem::bad_input("no name goes here").at(place)),
                    None => visit_items(positional, visitor),
                }
            }
            Shape::Map(named) | Shape::Compound(Compound { named, .. }) => {
                let named = named.iter().map(|(key, (place, node))| (&key[..], place, node));
                visitor.visit_map(Fields::new(named))
            }
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match (self.0.name(), self.only_value()) {
            (Some("None"), _) => visitor.visit_none(),
            (Some("Some"), Some(inner)) => visitor.visit_some(Reader(inner)),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match name {
            WHOLE_NODE => NODE.set(Some(self.0.clone())),
            _ => drop(self.settings(&[])?),
        }
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match (&self.0.shape, self.only_value()) {
            _ if self.0.name() != Some(name) => visitor.visit_newtype_struct(self),
            (_, Some(inner)) => visitor.visit_newtype_struct(Reader(inner)),
            // `Wrapper(a: 1)` gives the settings of the struct that it wraps.
            (Shape::Compound(compound), None) if !compound.named.is_empty() => {
                let shape = Shape::Compound(Compound { name: None, ..compound.clone() });
                visitor.visit_newtype_struct(Reader(&Node { place: self.0.place.clone(), shape }))
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _length: usize,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visit_items(&self.compound("values in round brackets")?.positional, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match self.0.name() {
            Some(found) if found != name => {
                let first = fields.first().unwrap_or(&"");
                Err(Problem::bad_input(format!(
                    "expected settings in brackets, as in `({first}: ...)`, found `{found}`"
                )))
            }
            _ => visitor.visit_map(self.settings(fields)?),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match self.0.name() {
            Some(_) => visitor.visit_enum(self),
            None => Err(Problem::bad_input(format!("expected one of {}", variants.join(", ")))),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        seq tuple map identifier ignored_any
    }
}

impl<'de> de::EnumAccess<'de> for Reader<'_> {
    type Error = Problem;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Problem> {
        let name: value::StrDeserializer<Problem> = self.0.name().unwrap_or("").into_deserializer();
        Ok((seed.deserialize(name)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Reader<'_> {
    type Error = Problem;

    fn unit_variant(self) -> Result<(), Problem> {
        self.settings(&[]).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Problem> {
        self.only_value()
            .ok_or_else(|| Problem::bad_input("expected one value in brackets"))?
            .feed(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        self.deserialize_tuple_struct("", length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_map(self.settings(fields)?)
    }
}

fn visit_items<'de, V: Visitor<'de>>(items: &[Node], visitor: V) -> Result<V::Value, Problem> {
    let mut items = Items(items.iter());
    let value = visitor.visit_seq(&mut items)?;
    match items.0.next() {
        Some(extra) => Err(Problem::bad_input("this value is one too many").at(&extra.place)),
        None => Ok(value),
    }
}

struct Items<'a>(std::slice::Iter<'a, Node>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Problem> {
        self.0.next().map(|node| node.feed(seed)).transpose()
    }
}

struct Fields<'a> {
    rest: std::vec::IntoIter<(&'a str, &'a Place, &'a Node)>,
    value: Option<&'a Node>,
}

impl<'a> Fields<'a> {
    fn new(fields: impl Iterator<Item = (&'a str, &'a Place, &'a Node)>) -> Self {
        Self { rest: fields.collect::<Vec<_>>().into_iter(), value: None }
    }
}

impl<'de> de::MapAccess<'de> for Fields<'_> {
    type Error = Problem;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Problem> {
        let Some((key, place, value)) = self.rest.next() else { return Ok(None) };
        self.value = Some(value);
        Node { place: place.clone(), shape: Shape::Text(key.to_owned()) }.feed(seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Problem> {
        self.value
            .take()
            .ok_or_else(|| Problem::failed("a value was read before its key"))?
            .feed(seed)
    }
}
