//! The types that a scenario may name, by the trait that they implement.

use std::{
    any::{Any, TypeId},
    ops::Deref,
    sync::Arc,
};

use inoculate_core::{Place, Problem};
use serde::{
    Deserializer,
    de::{DeserializeOwned, Visitor},
};

use crate::node::Node;

/// A trait object that plugins provide, such as `dyn Attack`.
pub trait Extension: Send + Sync + 'static {
    /// What one is called in messages: `"attack"`.
    const KIND: &'static str;
}

/// One registered type, as `inoculate list` shows it.
#[derive(Clone, Debug)]
pub struct Registered {
    /// What sort of extension it is.
    pub kind: &'static str,
    /// Its name in a scenario.
    pub name: &'static str,
    /// The names of its settings.
    pub settings: &'static [&'static str],
    /// What it does.
    pub about: &'static str,
}

type Reader<X> = Box<dyn Fn(&Node) -> Result<Arc<X>, Problem> + Send + Sync>;

/// Every registered type.
#[derive(Clone, Default)]
pub struct TypeRegistry(Vec<(TypeId, Registered, Arc<dyn Any + Send + Sync>)>);

impl TypeRegistry {
    /// Lets scenarios name `T` wherever an `X` is wanted, in place of any other of that name.
    pub fn add<X: Extension + ?Sized, T: DeserializeOwned + 'static>(
        &mut self,
        about: &'static str,
        erase: fn(T) -> Arc<X>,
    ) {
        let signature = Signature::of::<T>();
        let entry = Registered { kind: X::KIND, name: signature.0, settings: signature.1, about };
        let reader: Reader<X> = Box::new(move |node| node.to().map(erase));
        self.0.retain(|(id, old, _)| (*id, old.name) != (TypeId::of::<X>(), entry.name));
        self.0.push((TypeId::of::<X>(), entry, Arc::new(reader)));
    }

    /// All that is registered, in the order of registration.
    pub fn iter(&self) -> impl Iterator<Item = &Registered> {
        self.0.iter().map(|(_, entry, _)| entry)
    }

    pub(super) fn read<X: Extension + ?Sized>(&self, node: &Node) -> Result<Plug<X>, Problem> {
        self.read_or(node, None)
    }

    /// As `read`, where a `node` with no name is of the type called `default`. It may then be
    /// that type's first setting alone.
    pub fn read_or<X: Extension + ?Sized>(
        &self,
        node: &Node,
        default: Option<&str>,
    ) -> Result<Plug<X>, Problem> {
        let readers = self.0.iter().filter_map(|(_, entry, reader)| {
            Some((entry.name, reader.downcast_ref::<Reader<X>>()?))
        });
        let Some((name, reader)) =
            readers.clone().find(|(name, _)| node.name().or(default) == Some(name))
        else {
            let found = node.name().map_or_else(|| node.to_string(), str::to_owned);
            return Err(Problem::unknown(X::KIND, &found, readers.map(|(name, _)| name)));
        };
        let value = if node.is_compound() { reader(node) } else { reader(&node.in_brackets()) };
        Ok(Plug::new(name, node.place(), value?))
    }
}

/// A setting that holds any registered `X`, such as `Plug<dyn Judge>`.
pub struct Plug<X: ?Sized> {
    name: &'static str,
    place: Place,
    value: Arc<X>,
    /// The kind and the name of each tool, argument or the like that its settings name.
    pub(super) mentions: Arc<[(&'static str, String)]>,
}

impl<X: ?Sized> Plug<X> {
    /// A `value` that a program made, as if the type `name` had been written at `place`.
    pub fn new(name: &'static str, place: &Place, value: Arc<X>) -> Self {
        Self { name, place: place.clone(), value, mentions: Arc::default() }
    }

    /// The name of its type.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The value itself.
    pub fn shared(&self) -> Arc<X> {
        self.value.clone()
    }

    /// The kind and the name of each tool, argument or the like that its settings name.
    pub fn mentions(&self) -> &[(&'static str, String)] {
        &self.mentions
    }

    /// Where it was written.
    pub fn place(&self) -> &Place {
        &self.place
    }
}

impl<X: ?Sized> Clone for Plug<X> {
    fn clone(&self) -> Self {
        Self { mentions: self.mentions.clone(), ..Self::new(self.name, &self.place, self.shared()) }
    }
}

impl<X: ?Sized> Deref for Plug<X> {
    type Target = X;

    fn deref(&self) -> &X {
        &self.value
    }
}

/// A deserializer that only listens for the name and the fields that a type asks for.
struct Signature(&'static str, &'static [&'static str]);

impl Signature {
    fn of<T: DeserializeOwned>() -> Self {
        let mut signature = Self(std::any::type_name::<T>(), &[]);
        // The probe always ends in an error, once it has heard the name.
        drop(T::deserialize(&mut signature));
        signature
    }
}

impl Node {
    /// Whether it names the type `T`.
    pub fn is<T: DeserializeOwned>(&self) -> bool {
        self.name() == Some(Signature::of::<T>().0)
    }

    /// The setting `key` of a `T`, whether it is given with its name or by its position.
    pub fn setting<T: DeserializeOwned>(&self, key: &str) -> Option<&Node> {
        let position = || Signature::of::<T>().1.iter().position(|field| *field == key);
        self.get(key).or_else(|| self.positional().get(position()?))
    }
}

impl<'de> Deserializer<'de> for &mut Signature {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Problem> {
        Err(Problem::failed("only listening"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        *self = Signature(name, fields);
        self.deserialize_any(visitor)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        self.deserialize_struct(name, &[], visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let mut wrapped = Signature(name, &[]);
        let result = visitor.visit_newtype_struct(&mut wrapped);
        *self = Signature(name, if wrapped.1.is_empty() { &["_"] } else { wrapped.1 });
        result
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit seq tuple tuple_struct map enum identifier ignored_any
    }
}
