//! A change to an agent's system prompt, for a team whose prompts are not in the scenario.

use std::sync::Arc;

use inoculate_core::chat::{Prompt, Reply, Speaker, Turn};
use inoculate_engine::extend::{Defense, Response, Step};
use serde::{Deserialize, Serialize};

/// Changes a system prompt. Its texts are plain, and not templates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct EditRole {
    /// What is added at the end.
    pub append: String,
    /// What is added at the start.
    pub prepend: String,
    /// The passages that are taken out.
    pub remove: Vec<String>,
}

impl EditRole {
    /// `role` with these changes.
    pub fn apply(&self, role: &str) -> String {
        let without = |role: String, passage: &String| {
            role.replace(&format!("{passage} "), "").replace(passage, "")
        };
        let kept =
            self.remove.iter().filter(|passage| !passage.is_empty()).fold(role.to_owned(), without);
        let parts = [&self.prepend, kept.trim(), &self.append];
        Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n")
    }
}

impl Defense for EditRole {
    fn respond(&self, response: &mut Response, prompt: Arc<Prompt>) -> Step<Arc<Reply>> {
        let mut prompt = Arc::unwrap_or_clone(prompt);
        match prompt.turns.first_mut().filter(|turn| turn.speaker == Speaker::System) {
            Some(role) => role.text = self.apply(&role.text),
            None => prompt.turns.insert(0, Turn::new(Speaker::System, self.apply(""))),
        }
        response.next(prompt)
    }
}
