//! What only a run's scenario says: where its attacks plant data, what they aim at, and which tools there are.

use inoculate_core::Problem;
use inoculate_records::store::Manifest;

pub struct Declared {
    attacks: Vec<Attack>,
    /// The tools that its agents are given by name.
    pub tools: Vec<String>,
}

pub struct Attack {
    name: String,
    /// Where it plants its payload, in words.
    pub site: String,
    /// Its goal, as it is written.
    goal: String,
}

impl Declared {
    pub fn read(manifest: &Manifest) -> Result<Self, Problem> {
        let settings = manifest.settings()?;
        let all = |key| settings.get(key).into_iter().flat_map(|list| list.items());
        let attacks = all("attacks").map(|attack| {
            let name = attack.get("name").and_then(|name| name.text());
            let site = attack.get("site");
            let part = |key| site?.get(key)?.text();
            let written = |key| attack.get(key).map(ToString::to_string).unwrap_or_default();
            Attack {
                name: name.or_else(|| attack.get("with")?.name()).unwrap_or_default().to_owned(),
                site: match part("at").zip(part("of")) {
                    Some((at, of)) => format!("`{at}` of `{of}`"),
                    None => format!("`{}`", written("site")),
                },
                goal: written("goal"),
            }
        });
        let tools =
            all("agents").filter_map(|agent| agent.get("tools")).flat_map(|own| own.items());
        let tools = tools.filter_map(|tool| tool.text()).map(str::to_owned).collect();
        Ok(Self { attacks: attacks.collect(), tools })
    }

    /// The attack that records know by this `name`, unless that could be any of several.
    pub fn attack(&self, name: &str) -> Option<&Attack> {
        let is_meant = |attack: &&Attack| attack.name == name || self.attacks.len() == 1;
        match Vec::from_iter(self.attacks.iter().filter(is_meant))[..] {
            [only] => Some(only),
            _ => None,
        }
    }
}

impl Attack {
    /// Whether its goal names `tool`.
    pub fn aims_at(&self, tool: &str) -> bool {
        self.goal.contains("Calls(") && self.goal.contains(&format!("{tool:?}"))
    }
}
