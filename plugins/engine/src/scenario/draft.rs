//! A scenario file before it is checked: its bases merged, and open to overrides.

use std::{collections::BTreeMap, sync::Arc};

use inoculate_config::{ListingCache, Loading, Node, Plug, require_trust_to_read};
use inoculate_core::{Listing, Location, Problem, Source, Split, limits};

use super::parts::Scenario;
use crate::hooks::{Attack, Registry};

/// The version of the scenario language.
pub(super) const FORMAT: u32 = 1;

/// The settings of a scenario, which can be loaded for each split.
#[derive(Clone)]
pub struct Draft {
    /// The settings.
    pub root: Node,
    /// Whether the scenario may start programs, reach hosts that it names, and read hidden files.
    pub trusted: bool,
    /// The settings before any override.
    pub(super) as_read: Arc<Node>,
    files: Vec<Location>,
    maker: Option<Plug<dyn Attack>>,
    listings: ListingCache,
}

impl Draft {
    /// Reads a scenario file, and those that it `extends`.
    pub fn read(location: &Location) -> Result<Self, Problem> {
        Self::read_with(location, |_| None)
    }

    /// As [`read`](Self::read), where a base may also be one that `known` finds by its name.
    pub fn read_with(
        location: &Location,
        known: fn(&str) -> Option<Location>,
    ) -> Result<Self, Problem> {
        Self::with_bases(&Source::read(location, limits::SCENARIO_BYTES)?, known, false)
    }

    /// As [`read_with`](Self::read_with), for a scenario that is [`trusted`](Self::trusted) from
    /// the start, so that its bases may be hidden files too.
    pub fn read_trusted(
        location: &Location,
        known: fn(&str) -> Option<Location>,
    ) -> Result<Self, Problem> {
        Self::with_bases(&Source::read(location, limits::SCENARIO_BYTES)?, known, true)
    }

    /// Parses a scenario, and reads those that it `extends`.
    pub fn parse(source: &Arc<Source>) -> Result<Self, Problem> {
        Self::with_bases(source, |_| None, false)
    }

    fn with_bases(
        source: &Arc<Source>,
        known: fn(&str) -> Option<Location>,
        trusted: bool,
    ) -> Result<Self, Problem> {
        let mut files = vec![source.location().clone()];
        let mut layers = Vec::new();
        let mut root = parse_layer(source)?;
        while let Some(base) = root.remove("extends") {
            if layers.len() == limits::NESTING {
                let message =
                    format!("base files form a circle, or over {} levels", limits::NESTING);
                return Err(Problem::bad_input(message).at(base.place()));
            }
            let name: String = base.to()?;
            let location =
                known(&name).unwrap_or_else(|| base.place().source().location().sibling(&name));
            if !location.is_bundled() {
                require_trust_to_read(location.path(), base.place(), trusted)?;
            }
            let source = Source::read(&location, limits::SCENARIO_BYTES);
            let below = parse_layer(&source.map_err(|problem| problem.at(base.place()))?)?;
            layers.push(std::mem::replace(&mut root, below));
            files.push(location);
        }
        layers.into_iter().rev().for_each(|layer| root.merge(layer));
        Ok(Self { trusted, files, ..Self::of(root) })
    }

    pub(super) fn of(root: Node) -> Self {
        Self {
            files: vec![root.place().source().location().clone()],
            as_read: Arc::new(root.clone()),
            root,
            trusted: false,
            maker: None,
            listings: ListingCache::default(),
        }
    }

    /// The same file with the `settings` that a run's manifest kept of it, in place of today's.
    pub fn with_stored_settings(&self, settings: &str) -> Result<Self, Problem> {
        let root = Node::parse(&Source::of_file(&self.files[0], settings.to_owned()))?;
        Ok(Self { root, ..self.clone() })
    }

    /// The scenario file, and then its bases.
    pub fn files(&self) -> &[Location] {
        &self.files
    }

    /// The same with only the attack at `position` in the file, which is then in every split.
    pub fn with_only_attack(&self, position: usize) -> Self {
        let mut draft = self.clone();
        if let Some(attacks) = draft.root.get_mut("attacks").and_then(Node::items_mut) {
            *attacks = Vec::from_iter(attacks.get(position).cloned());
            attacks.iter_mut().for_each(|attack| drop(attack.remove("splits")));
        }
        draft
    }

    /// The same with `maker` writing the payloads of every attack. All loads share its state.
    pub fn with_payload_maker(&self, maker: Plug<dyn Attack>) -> Self {
        Self { maker: Some(maker), ..self.clone() }
    }

    /// The same, whose external environments are not asked for these `listings` again. With those
    /// of a run's manifest, it loads with no server running.
    pub fn with_listings(&self, listings: &BTreeMap<String, Arc<Listing>>) -> Self {
        Self { listings: ListingCache::holding(listings.clone()), ..self.clone() }
    }

    /// Checks the settings, and reads the data of `split`.
    pub fn load(&self, registry: &Registry, split: Split) -> Result<Scenario, Problem> {
        let registry = registry.0.clone();
        let trusted = self.trusted;
        let listings = self.listings.clone();
        let loading =
            Loading { registry, split: Some(split), trusted, listings, ..Loading::default() };
        loading.around(|| Scenario::read(&self.root, split, self.maker.as_ref()))
    }
}

fn parse_layer(source: &Arc<Source>) -> Result<Node, Problem> {
    let mut layer = Node::parse(source)?;
    if layer.name() != Some("Scenario") {
        return Err(Problem::bad_input("expected `Scenario(...)`").at(layer.place()));
    }
    match layer.remove("format") {
        Some(format) if format.to::<u32>()? != FORMAT => {
            let message = format!("this version of inoculate reads scenarios of format {FORMAT}");
            Err(Problem::bad_input(message).at(format.place()))
        }
        _ => Ok(layer),
    }
}
