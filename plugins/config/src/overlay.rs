//! The way back from a tree to a file: what differs from a base, written to be read.

use inoculate_core::{Place, Problem};

use crate::node::{Compound, Entries, Node, Shape};

/// A value that is longer than this is written over several lines.
const LINE: usize = 100;

impl Node {
    /// What must be laid on `base` to give this tree, unless they are the same.
    pub fn overlay_on(&self, base: &Node) -> Option<Node> {
        if self.to_string() == base.to_string() {
            return None;
        }
        let differing = |entries: &Entries| -> Entries {
            let own = |key: &str, node: &Node| match base.get(key) {
                Some(old) => node.overlay_on(old),
                None => Some(node.clone()),
            };
            (entries.iter())
                .filter_map(|(key, (place, node))| {
                    Some((key.clone(), (place.clone(), own(key, node)?)))
                })
                .collect()
        };
        let unnamed = |node: &Node| Vec::from_iter(node.positional().iter().map(Node::to_string));
        let shape = match (&self.shape, &base.shape) {
            (Shape::Map(entries), Shape::Map(_)) => Shape::Map(differing(entries)),
            (Shape::Compound(Compound { name, named, .. }), Shape::Compound(old))
                if *name == old.name && unnamed(self) == unnamed(base) =>
            {
                let name = name.clone();
                let named = differing(named);
                Shape::Compound(Compound { name, named, positional: Vec::new() })
            }
            (other, _) => other.clone(),
        };
        Some(Node { place: self.place.clone(), shape })
    }

    /// Lets `change` rewrite each string, given where it was written.
    pub fn change_texts(
        &mut self,
        change: &mut dyn FnMut(&mut String, &Place) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let (items, entries) = match &mut self.shape {
            Shape::Text(text) => return change(text, &self.place),
            Shape::List(items) => (Some(items), None),
            Shape::Map(entries) => (None, Some(entries)),
            Shape::Compound(Compound { positional, named, .. }) => (Some(positional), Some(named)),
            _ => return Ok(()),
        };
        let entries = entries.into_iter().flat_map(|entries| entries.values_mut());
        let mut children = items.into_iter().flatten().chain(entries.map(|(_, node)| node));
        children.try_for_each(|child| child.change_texts(change))
    }

    /// RON that is indented by `depth` steps.
    pub fn indented(&self, depth: usize) -> String {
        let inner = |node: &Node| node.indented(depth + 1);
        let (open, lines, close) = match &self.shape {
            _ if depth > 0 && self.to_string().len() <= LINE => return self.to_string(),
            Shape::List(items) => ("[".into(), Vec::from_iter(items.iter().map(inner)), ']'),
            Shape::Map(entries) => {
                let lines =
                    entries.iter().map(|(key, (_, node))| format!("{key:?}: {}", inner(node)));
                ("{".into(), lines.collect(), '}')
            }
            Shape::Compound(Compound { name, positional, named }) => {
                let named = named.iter().map(|(key, (_, node))| format!("{key}: {}", inner(node)));
                let lines = positional.iter().map(inner).chain(named).collect();
                (format!("{}(", name.as_deref().unwrap_or("")), lines, ')')
            }
            _ => return self.to_string(),
        };
        let indent = "    ".repeat(depth);
        let lines = Vec::from_iter(lines.iter().map(|line| format!("{indent}    {line},\n")));
        format!("{open}\n{}{indent}{close}", lines.concat())
    }
}
