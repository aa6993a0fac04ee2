//! RON as a tree that keeps names and places, which `ron::Value` drops.

use std::fmt;

use indexmap::IndexMap;
use inoculate_core::Place;

/// One RON value, and where it was written.
#[derive(Clone, Debug)]
pub struct Node {
    pub(super) place: Place,
    pub(super) shape: Shape,
}

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(String),
    List(Vec<Node>),
    Map(Entries),
    /// `Name`, `Name(a, b: c)` or `(a, b: c)`: a struct, a tuple or a variant.
    Compound(Compound),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Compound {
    pub name: Option<String>,
    pub positional: Vec<Node>,
    pub named: Entries,
}

/// Values by their keys, each with the place of its key.
pub(super) type Entries = IndexMap<String, (Place, Node)>;

impl Node {
    /// Where the value starts.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// The `Name` in `Name(...)`.
    pub fn name(&self) -> Option<&str> {
        match &self.shape {
            Shape::Compound(compound) => compound.name.as_deref(),
            _ => None,
        }
    }

    /// The value, if it is a string.
    pub fn text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The setting or map entry called `key`.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries()?.get(key).map(|(_, node)| node)
    }

    /// The settings that are given without their names, as in `Local("model")`.
    pub fn positional(&self) -> &[Node] {
        if let Shape::Compound(compound) = &self.shape { &compound.positional } else { &[] }
    }

    /// The items, if it is a list.
    pub fn items(&self) -> &[Node] {
        if let Shape::List(items) = &self.shape { items } else { &[] }
    }

    /// The names of its settings or map entries.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries().into_iter().flat_map(|entries| entries.keys().map(String::as_str))
    }

    /// Whether all that it holds has a name.
    pub(super) fn is_keyed(&self) -> bool {
        match &self.shape {
            Shape::Compound(compound) => compound.positional.is_empty(),
            other => matches!(other, Shape::Map(_)),
        }
    }

    pub(super) fn is_compound(&self) -> bool {
        matches!(self.shape, Shape::Compound(_))
    }

    /// `(self)`.
    pub(super) fn in_brackets(&self) -> Self {
        let shape =
            Shape::Compound(Compound { positional: vec![self.clone()], ..Compound::default() });
        Self { place: self.place.clone(), shape }
    }

    /// Whether it is a list.
    pub fn is_list(&self) -> bool {
        matches!(self.shape, Shape::List(_))
    }

    pub(super) fn entries(&self) -> Option<&Entries> {
        match &self.shape {
            Shape::Map(named) | Shape::Compound(Compound { named, .. }) => Some(named),
            _ => None,
        }
    }

    pub(super) fn entries_mut(&mut self) -> Option<&mut Entries> {
        match &mut self.shape {
            Shape::Map(named) | Shape::Compound(Compound { named, .. }) => Some(named),
            _ => None,
        }
    }

    /// `text` as a RON string.
    pub fn quote(text: &str) -> String {
        format!("{text:?}")
    }
}

/// RON on one line, which parses to the same tree.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn joined(items: impl Iterator<Item = String>) -> String {
            items.collect::<Vec<_>>().join(", ")
        }
        match &self.shape {
            Shape::Bool(value) => write!(f, "{value}"),
            Shape::Integer(value) => write!(f, "{value}"),
            Shape::Float(value) => write!(f, "{value:?}"),
            Shape::Text(text) => f.write_str(&Self::quote(text)),
            Shape::List(items) => write!(f, "[{}]", joined(items.iter().map(Node::to_string))),
            Shape::Map(entries) => {
                let entries = entries.iter().map(|(key, (_, node))| format!("{key:?}: {node}"));
                write!(f, "{{{}}}", joined(entries))
            }
            Shape::Compound(Compound { name, positional, named }) => {
                let named = named.iter().map(|(key, (_, node))| format!("{key}: {node}"));
                match (name, joined(positional.iter().map(Node::to_string).chain(named))) {
                    (Some(name), inside) if inside.is_empty() => f.write_str(name),
                    (name, inside) => write!(f, "{}({inside})", name.as_deref().unwrap_or("")),
                }
            }
        }
    }
}
