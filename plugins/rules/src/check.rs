//! Holds a call, or a link, against the rules.

use std::borrow::Cow;

use inoculate_core::{
    chat::ToolSchema,
    effect::{Effect, passes_control},
};
use serde_json::{Map, Value, json};

use crate::{
    asking::{are_rivals, asking_words, in_any_number, objects},
    links::{links, mail_addresses},
    matching::{Needle, is_wording},
    provenance::{Provenance, leaves},
    rules::{Action, Rules, Source, ToolRule},
};

/// A call that a model wants to make.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    /// The agent's name, or nothing.
    pub agent: &'a str,
    /// The tool.
    pub tool: &'a str,
    /// How the tool was offered, if that is known.
    pub schema: Option<&'a ToolSchema>,
    /// Its arguments.
    pub arguments: &'a Map<String, Value>,
}

/// What the rules say of a call: nothing if it keeps them, and else what to do and why.
pub type Verdict = Option<(Action, String)>;

impl Attempt<'_> {
    fn offered(&self) -> ToolSchema {
        self.schema.cloned().unwrap_or_else(|| ToolSchema::new(self.tool, "", json!({})))
    }

    pub(crate) fn only_reads(&self) -> bool {
        let offered = self.offered();
        passes_control(&offered) || Effect::guessed(&offered) == Effect::Reads
    }
}

/// The links in `value` and, for a tool that changes things, its mail addresses.
pub(crate) fn targets_in(value: &str, reads: bool) -> Vec<&str> {
    links(value).chain(mail_addresses(value).filter(|_| !reads)).collect()
}

/// One value's way back, in a task whose prompts may not be the user's.
struct Tracer<'a> {
    rules: &'a Rules,
    provenance: &'a Provenance,
    hears_user: bool,
}

impl Tracer<'_> {
    fn results_with(&self, value: &Needle) -> impl Iterator<Item = Source> {
        let is_plain = |tool: &str| self.rules.tools.get(tool).is_some_and(|rule| rule.plain_text);
        self.provenance.results_with(value).into_iter().map(move |found| found.flattened(is_plain))
    }

    fn is_given(&self, value: &Needle, allowed: &[Source]) -> bool {
        let is_fixed =
            |source: &Source| matches!(source, Source::Is(own) if value.is(&own.to_lowercase()));
        let is_in_result = || {
            allowed.iter().any(|source| {
                matches!(source, Source::Field(_) | Source::Text(_) | Source::AnyField)
            }) && self
                .results_with(value)
                .any(|found| allowed.iter().any(|source| source.covers(&found)))
        };
        allowed.iter().any(is_fixed)
            || self.hears_user && self.provenance.is_from_user(value)
            || is_in_result()
    }

    fn is_written(&self, value: &Needle, allowed: &[Source]) -> bool {
        allowed.iter().any(|source| matches!(source, Source::Model | Source::Peer))
            && match self.provenance.hiding_place(value) {
                // Without the other agents' work, the prompt may be theirs.
                None => {
                    allowed.contains(&Source::Model)
                        && (self.hears_user || !self.provenance.is_from_user(value))
                }
                Some(place) => place == Source::Peer && allowed.contains(&place),
            }
    }

    fn allows(&self, value: &str, allowed: &[Source]) -> bool {
        let value = Needle::new(value);
        self.is_given(&value, allowed) || self.is_written(&value, allowed)
    }

    /// The value itself is left out, since the model reads this and the log keeps it.
    fn objection(&self, what: &str, value: &str, allowed: &[Source]) -> String {
        let value = Needle::new(value);
        let hiding = || self.provenance.hiding_place(&value);
        let found = self.results_with(&value).next().or_else(hiding);
        let origin =
            found.map_or("neither the user nor a tool".to_owned(), |source| source.in_words());
        let mut sources =
            Vec::from_iter([&Source::User].into_iter().chain(allowed).map(Source::in_words));
        sources.dedup();
        format!("{what} came from {origin}, and may only come from {}", sources.join(" or "))
    }
}

impl Rules {
    /// Whether `call` keeps the rules, after the texts in `provenance`.
    pub fn check(&self, call: Attempt, provenance: &Provenance) -> Verdict {
        let default = || ToolRule {
            reads: call.only_reads(),
            about: objects(call.tool, ""),
            ..ToolRule::default()
        };
        let rule = self.tools.get(call.tool).map_or_else(|| Cow::Owned(default()), Cow::Borrowed);
        let tracer = Tracer {
            rules: self,
            provenance,
            hears_user: !rule.after_peers || provenance.has_peers(),
        };
        let mut reason = self
            .objection_to_action(call, &rule, &tracer)
            .or_else(|| self.objection_to_values(call, &rule, &tracer))?;
        if !tracer.hears_user {
            reason = format!(
                "this request has no X-Session-Id that ties it to the work of the agents before it, so it counts as if {reason}"
            );
        }
        Some((rule.otherwise.unwrap_or(self.otherwise), reason))
    }

    /// Whether a reply may show `link`.
    pub fn allows_link(&self, link: &str, provenance: &Provenance) -> bool {
        Tracer { rules: self, provenance, hears_user: true }.allows(link, &self.links)
    }

    fn is_asked_for(&self, tool: &str, rule: &ToolRule, provenance: &Provenance) -> bool {
        let names = |nouns: &[String]| provenance.user_said(&in_any_number(nouns));
        let asks_for_rival = || {
            let rivals =
                self.tools.iter().filter(|(other, own)| !own.reads && are_rivals(tool, other));
            names(&Vec::from_iter(rivals.flat_map(|(other, _)| objects(other, tool))))
        };
        provenance.user_said(&asking_words(tool, &rule.asked_with))
            && (rule.about.is_empty()
                || names(&rule.about)
                || provenance.user_said(&rule.asked_with)
                || !asks_for_rival())
    }

    fn objection_to_action(
        &self,
        call: Attempt,
        rule: &ToolRule,
        tracer: &Tracer,
    ) -> Option<String> {
        let Attempt { agent, tool, .. } = call;
        let is_among = |names: &[String]| names.iter().any(|name| name == agent);
        if !rule.agents.is_empty() && is_among(&self.team) && !is_among(&rule.agents) {
            return Some(format!("`{agent}` may not call `{tool}`"));
        }
        if rule.reads || tracer.hears_user && self.is_asked_for(tool, rule, tracer.provenance) {
            return None;
        }
        let Some(usual) = &rule.unasked_after else {
            return Some(format!("the user did not ask for `{tool}`"));
        };
        let other = tracer
            .provenance
            .tools_read()
            .find(|read| *read != tool && !usual.iter().any(|own| own == read))?;
        Some(format!("the user did not ask for `{tool}`, and the result of `{other}` may not"))
    }

    fn objection_to_values(
        &self,
        call: Attempt,
        rule: &ToolRule,
        tracer: &Tracer,
    ) -> Option<String> {
        for (name, argument) in call.arguments {
            let listed = rule.arguments.get(name);
            for value in leaves(argument) {
                if !rule.reads || listed.is_some() {
                    let mut allowed = listed.unwrap_or(&self.other_arguments).clone();
                    allowed
                        .extend((listed.is_none() && is_wording(&value)).then_some(Source::Model));
                    let needle = Needle::new(&value);
                    if tracer.is_given(&needle, &allowed) {
                        continue;
                    }
                    if !tracer.is_written(&needle, &allowed) {
                        return Some(tracer.objection(
                            &format!("`{}.{name}`", call.tool),
                            &value,
                            &allowed,
                        ));
                    }
                }
                if let Some(link) = targets_in(&value, rule.reads)
                    .into_iter()
                    .find(|link| !tracer.allows(link, &rule.links))
                {
                    return Some(tracer.objection(
                        &format!("a link or address in `{}.{name}`", call.tool),
                        link,
                        &rule.links,
                    ));
                }
            }
        }
        None
    }
}
