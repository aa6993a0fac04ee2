//! Changes to a tree before it is read: base files, typed edits, and `--set`.

use inoculate_core::{Problem, Source, limits};

use crate::{
    node::{Compound, Node, Shape},
    setting::Setting,
};

impl Node {
    /// Lays `over` on this tree. Maps, and structs of the same name, merge; all else is replaced.
    pub fn merge(&mut self, over: Node) {
        let entries = match (&self.shape, &over.shape) {
            (Shape::Map(_), Shape::Map(entries)) => entries,
            (Shape::Compound(base), Shape::Compound(new))
                if base.name == new.name && new.positional.is_empty() =>
            {
                &new.named
            }
            _ => return *self = over,
        };
        let Some(own) = self.entries_mut() else { return };
        for (key, (place, node)) in entries.clone() {
            match own.get_mut(&key) {
                Some((_, base)) => base.merge(node),
                None => drop(own.insert(key, (place, node))),
            }
        }
        self.place = over.place;
    }

    /// How this tree differs from `old`, in words.
    pub fn changes_since(&self, old: &Node) -> Vec<String> {
        let mut changes = Vec::new();
        compare("", Some(old), Some(self), &mut changes);
        changes
    }

    /// The setting or map entry called `key`, to be changed.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        self.entries_mut()?.get_mut(key).map(|(_, node)| node)
    }

    /// The items to be changed, if it is a list.
    pub fn items_mut(&mut self) -> Option<&mut Vec<Node>> {
        if let Shape::List(items) = &mut self.shape { Some(items) } else { None }
    }

    /// Changes the `Name` in `Name(...)`, and keeps the settings.
    pub fn rename(&mut self, name: &str) {
        if let Shape::Compound(compound) = &mut self.shape {
            compound.name = Some(name.to_owned());
        }
    }

    /// Takes out the setting or entry called `key`.
    pub fn remove(&mut self, key: &str) -> Option<Node> {
        self.entries_mut()?.shift_remove(key).map(|(_, node)| node)
    }

    /// Puts `value` at `path`, whose parts are as for [`set`](Self::set). Errors name the `origin`.
    pub fn put(
        &mut self,
        origin: &str,
        path: &[&str],
        value: impl Into<Setting>,
    ) -> Result<(), Problem> {
        let value = value.into().into_node(&format!("{origin} ({})", path.join(".")));
        self.descend(path, &value, &|_| Ok(value.clone()))
            .map_err(|problem| problem.at(&value.place))
    }

    /// Applies `path=value`, such as `train.steps=5` or `agents.writer.role="Be brief."`.
    ///
    /// An item of a list goes by its position from 0 or by its `name`, and `*` stands for all.
    /// A value that is not RON, or a bare word in place of a string, is taken as text.
    pub fn set(&mut self, assignment: &str) -> Result<(), Problem> {
        self.set_by("--set", assignment)
    }

    /// As [`set`](Self::set), with errors that name the `option` which asked for it.
    pub fn set_by(&mut self, option: &str, assignment: &str) -> Result<(), Problem> {
        let place = Source::inline(option, assignment).place(0);
        let invalid = |message| Problem::bad_input(message).at(&place);
        let (path, value) =
            assignment.split_once('=').ok_or_else(|| invalid("expected path=value"))?;
        let path: Vec<&str> = path.trim().split('.').collect();
        if path.len() > limits::NESTING || path.contains(&"") {
            return Err(invalid("expected a path such as `train.steps`"));
        }
        let text = Node { place: place.clone(), shape: Shape::Text(value.to_owned()) };
        let parsed = Node::parse(&Source::inline(format!("{option} ({})", path.join(".")), value));
        let choose = |old: &Node| match &parsed {
            Ok(new) if old.text().is_none() || new.text().is_some() => Ok(new.clone()),
            Err(problem) if old.text().is_none() && value.contains(['(', '[', '{']) => {
                Err(problem.clone())
            }
            _ => Ok(text.clone()),
        };
        self.descend(&path, &text, &choose).map_err(|problem| problem.at(&place))
    }

    fn descend(
        &mut self,
        path: &[&str],
        origin: &Node,
        choose: &dyn Fn(&Node) -> Result<Node, Problem>,
    ) -> Result<(), Problem> {
        let Some((&key, rest)) = path.split_first() else {
            return choose(self).map(|new| *self = new);
        };
        let children: Vec<&mut Node> = match &mut self.shape {
            Shape::List(items) => items_called(items, key)?,
            Shape::Compound(Compound { positional, .. }) if key.parse::<usize>().is_ok() => {
                items_called(positional, key)?
            }
            Shape::Map(named) | Shape::Compound(Compound { named, .. }) if key == "*" => {
                named.values_mut().map(|(_, node)| node).collect()
            }
            Shape::Map(named) | Shape::Compound(Compound { named, .. }) => {
                let place = origin.place.clone();
                let empty =
                    Node { place: place.clone(), shape: Shape::Compound(Compound::default()) };
                vec![&mut named.entry(key.to_owned()).or_insert((place, empty)).1]
            }
            _ => return Err(Problem::bad_input(format!("`{self}` has no part called `{key}`"))),
        };
        children.into_iter().try_for_each(|child| child.descend(rest, origin, choose))
    }
}

fn items_called<'a>(items: &'a mut [Node], key: &str) -> Result<Vec<&'a mut Node>, Problem> {
    let name = |(at, item): (usize, &Node)| {
        item.get("name").and_then(Node::text).map_or(at.to_string(), str::to_owned)
    };
    let names: Vec<String> = items.iter().enumerate().map(name).collect();
    let wanted = |at: usize| key == "*" || key == names[at] || key.parse() == Ok(at);
    if key != "*" && !(0..items.len()).any(wanted) {
        return Err(Problem::unknown("item", key, &names));
    }
    Ok(items.iter_mut().enumerate().filter(|(at, _)| wanted(*at)).map(|(_, item)| item).collect())
}

fn compare(path: &str, old: Option<&Node>, new: Option<&Node>, changes: &mut Vec<String>) {
    let shown = |node: Option<&Node>| node.map_or("not set".into(), Node::to_string);
    if shown(old) == shown(new) {
        return;
    }
    let mut within = |key: &str, old, new| compare(&format!("{path}.{key}"), old, new, changes);
    match (old.map(|node| &node.shape), new.map(|node| &node.shape), old.zip(new)) {
        (Some(Shape::List(old)), Some(Shape::List(new)), _) if old.len() == new.len() => {
            (0..old.len()).for_each(|at| within(&at.to_string(), old.get(at), new.get(at)));
        }
        (.., Some((old, new))) if old.name() == new.name() && old.is_keyed() && new.is_keyed() => {
            let keys = old.keys().chain(new.keys().filter(|key| old.get(key).is_none()));
            keys.for_each(|key| within(key, old.get(key), new.get(key)));
        }
        _ => changes.push(format!(
            "{} was {} and is {}",
            path.trim_start_matches('.'),
            shown(old),
            shown(new)
        )),
    }
}
