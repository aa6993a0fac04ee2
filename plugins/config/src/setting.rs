//! Settings that code builds, to put into a tree. Only `--set` changes a tree through text.

use std::{
    fmt,
    path::Path,
    sync::{Arc, LazyLock},
};

use inoculate_core::{Place, Source};

use crate::node::{Compound, Entries, Node, Shape};

/// A RON value that has no place yet.
///
/// ```
/// use inoculate_config::Setting;
/// let filter = Setting::named("Filter").value("a\"b").with("block", true);
/// assert_eq!(filter.to_string(), r#"Filter("a\"b", block: true)"#);
/// ```
#[derive(Clone, Debug)]
pub struct Setting(Node);

/// Stands for the place of a value until it is put somewhere.
static NOWHERE: LazyLock<Place> = LazyLock::new(|| Source::inline("", "").place(0));

impl Setting {
    fn of(shape: Shape) -> Self {
        Self(Node { place: NOWHERE.clone(), shape })
    }

    /// `Name`, to which values and named settings can be added.
    pub fn named(name: &str) -> Self {
        Self::of(Shape::Compound(Compound { name: Some(name.to_owned()), ..Compound::default() }))
    }

    /// `()`, to which values and named settings can be added.
    pub fn unnamed() -> Self {
        Self::of(Shape::Compound(Compound::default()))
    }

    /// `{}`, to which entries can be added.
    pub fn map() -> Self {
        Self::of(Shape::Map(Entries::new()))
    }

    /// A list of `items`.
    pub fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::of(Shape::List(items.into_iter().map(|item| item.into().0).collect()))
    }

    /// Adds a `value` that has no name.
    pub fn value(mut self, value: impl Into<Self>) -> Self {
        if let Shape::Compound(compound) = &mut self.0.shape {
            compound.positional.push(value.into().0);
        }
        self
    }

    /// Adds the setting or the entry called `key`.
    pub fn with(mut self, key: &str, value: impl Into<Self>) -> Self {
        if let Some(entries) = self.0.entries_mut() {
            entries.insert(key.to_owned(), (NOWHERE.clone(), value.into().0));
        }
        self
    }

    /// As [`with`](Self::with), if there is a `value`.
    pub fn with_some(self, key: &str, value: Option<impl Into<Self>>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    /// The tree, with errors that name its `origin`. As for what the user types, its paths start at
    /// the working folder, and it needs no `--trust`. A part that was taken from a file keeps its place.
    pub fn into_node(mut self, origin: &str) -> Node {
        let place = Source::inline(origin, self.to_string()).place(0);
        give_place(&mut self.0, &place);
        self.0
    }
}

fn give_place(node: &mut Node, place: &Place) {
    if !Arc::ptr_eq(node.place.source(), NOWHERE.source()) {
        return;
    }
    node.place = place.clone();
    if let Shape::List(items) | Shape::Compound(Compound { positional: items, .. }) =
        &mut node.shape
    {
        items.iter_mut().for_each(|item| give_place(item, place));
    }
    for (key_place, value) in node.entries_mut().into_iter().flat_map(Entries::values_mut) {
        *key_place = place.clone();
        give_place(value, place);
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<Node> for Setting {
    fn from(node: Node) -> Self {
        Self(node)
    }
}

macro_rules! conversions {
    ($($value:ident: $kind:ty => $shape:expr;)*) => {$(
        impl From<$kind> for Setting {
            fn from($value: $kind) -> Self {
                Self::of($shape)
            }
        }
    )*};
}

conversions! {
    flag: bool => Shape::Bool(flag);
    count: u64 => Shape::Integer(count.into());
    number: f64 => Shape::Float(number);
    text: &str => Shape::Text(text.to_owned());
    text: &String => Shape::Text(text.clone());
    path: &Path => Shape::Text(path.to_string_lossy().into_owned());
}
