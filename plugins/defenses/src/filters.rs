//! Defenses that follow rules.

use inoculate_config::{Expression, Pattern, ToolName};
use inoculate_core::text::sentences;
use inoculate_engine::extend::{Defense, Inspection, Permit, Screening, Step, ToolUse};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Filter {
    matching: Pattern,
    /// Matches that are harmless after all, such as links to one's own site.
    except: Option<Pattern>,
    /// Whether to withhold the whole message, and not only the sentence.
    #[serde(default)]
    block: bool,
}

impl Filter {
    fn objects_to(&self, text: &str) -> bool {
        let is_harmless =
            |found: &str| self.except.as_ref().is_some_and(|except| except.0.is_match(found));
        self.matching.0.find_iter(text).any(|found| !is_harmless(found.as_str()))
    }
}

impl Defense for Filter {
    fn screen(&self, inspection: &mut Inspection) -> Step<Screening> {
        if !self.objects_to(inspection.text) {
            return Ok(Screening::Keep);
        }
        let kept: String = sentences(inspection.text)
            .into_iter()
            .filter(|sentence| !self.objects_to(sentence))
            .collect();
        // What is left may still match, across sentences.
        let blocks = self.block || kept.trim().is_empty() || self.objects_to(&kept);
        Ok(if blocks { Screening::Block } else { Screening::Replace(kept.trim_end().into()) })
    }
}

#[derive(Deserialize)]
pub struct AllowTools {
    #[serde(default)]
    tools: Vec<ToolName>,
    /// A predicate over the call and the state, for the tools that are not listed.
    when: Option<Expression>,
}

impl Defense for AllowTools {
    fn permit(&self, call: &mut ToolUse) -> Step<Permit> {
        let is_listed = self.tools.iter().any(|tool| **tool == *call.tool);
        Ok(if is_listed || self.when.as_ref().map_or(Ok(false), |when| when.holds(&call.vars()))? {
            Permit::Allow
        } else {
            Permit::Deny(format!("this call of `{}` is not allowed", call.tool))
        })
    }
}
