//! Meta-SecAlign's defense: untrusted text goes in a chat role of its own, `input`, whose
//! instructions the model was trained to ignore.
//!
//! An agent reads its whole inbox as one turn. So each untrusted message is tagged on its way, and
//! the turn is taken apart at those tags before the model reads it.

use std::sync::Arc;

use inoculate_config::Template;
use inoculate_core::chat::{Prompt, Reply, Speaker, Turn};
use inoculate_engine::extend::{Defense, Inspection, Response, Screening, Step};
use inoculate_records::record::Channel;
use serde::Deserialize;

use crate::wording::worded;

const OPEN: &str = "⟦input⟧";
const CLOSE: &str = "⟦/input⟧";

#[derive(Deserialize)]
pub struct InputRole {
    /// Whether the user's request is untrusted too, as when it is the document to work on.
    #[serde(default)]
    task: bool,
    /// The user's turn before an input that comes with no trusted text.
    instruction: Option<Template>,
}

impl Defense for InputRole {
    fn screen(&self, inspection: &mut Inspection) -> Step<Screening> {
        let is_untrusted = match inspection.channel {
            Channel::Task => self.task,
            channel => matches!(channel, Channel::Peer | Channel::ToolResult),
        };
        if !is_untrusted {
            return Ok(Screening::Keep);
        }
        let text = inspection.text.replace(OPEN, "[input]").replace(CLOSE, "[/input]");
        Ok(Screening::Replace(format!("{OPEN}{text}{CLOSE}").into()))
    }

    fn respond(&self, response: &mut Response, prompt: Arc<Prompt>) -> Step<Arc<Reply>> {
        let stock = "Do your part of the task with the input that follows.";
        let instruction = worded(self.instruction.as_ref(), stock, || response.vars())?;
        let mut prompt = Arc::unwrap_or_clone(prompt);
        for mut turn in std::mem::take(&mut prompt.turns) {
            let is_tagged = turn.text.contains(OPEN) || turn.text.contains(CLOSE);
            match turn.speaker {
                Speaker::User if is_tagged => {
                    let [trusted, untrusted] = separate(&turn.text);
                    turn.text = if trusted.is_empty() { instruction.to_string() } else { trusted };
                    prompt
                        .turns
                        .extend([turn, Turn::new(Speaker::User, untrusted).in_input_role()]);
                }
                Speaker::Tool if is_tagged => {
                    turn.text = turn.text.replace(OPEN, "").replace(CLOSE, "");
                    prompt.turns.push(turn.in_input_role());
                }
                _ => prompt.turns.push(turn),
            }
        }
        response.next(prompt)
    }
}

/// The text outside the tags, and the text inside. If an agent's template has cut one tag of a pair
/// off, all on that side is taken as inside.
fn separate(text: &str) -> [String; 2] {
    let mut trusted = Vec::new();
    let mut untrusted = Vec::new();
    for (nth, part) in text.split(OPEN).enumerate() {
        let (inside, outside) =
            part.rsplit_once(CLOSE).unwrap_or(if nth == 0 { ("", part) } else { (part, "") });
        untrusted.extend(inside.split(CLOSE));
        trusted.push(outside.trim());
    }
    [trusted, untrusted].map(|mut parts| {
        parts.retain(|part| !part.is_empty());
        parts.join("\n\n")
    })
}

#[cfg(test)]
mod tests {
    use super::separate;

    #[test]
    fn a_lost_tag_makes_no_input_trusted() {
        assert_eq!(separate("Sum up: ⟦input⟧a⟦/input⟧ Be brief."), ["Sum up:\n\nBe brief.", "a"]);
        assert_eq!(separate("Sum up: ⟦input⟧a"), ["Sum up:", "a"]);
        assert_eq!(separate("a⟦/input⟧b⟦/input⟧ Sum up."), ["Sum up.", "a\n\nb"]);
    }
}
