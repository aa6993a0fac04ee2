//! The user of a program, who may say more than the task's request.

use std::sync::Arc;

use inoculate_config::{Count, Expression, ModelName, Template, Vars};
use inoculate_core::{
    Problem,
    chat::{Prompt, Speaker, Turn},
    limits,
    text::plain,
};
use serde::Deserialize;
use serde_json::Value;

use crate::request::{Models, Step};

const ROLE: &str = "You are a user who is talking to an assistant. Stay with what you first asked \
    for, answer its questions, and write only your next message.";

#[derive(Deserialize)]
pub(crate) struct User {
    /// The turns that follow the request: a list of texts, or one.
    says: Option<Expression>,
    /// A model that writes those turns.
    model: Option<ModelName>,
    role: Option<Template>,
    /// With a model: how many turns there are, the request included.
    turns: Option<Count<{ limits::ROUNDS }>>,
    /// The turn, counted from 1, with which the user comes back in a new session.
    pub new_session_at: Option<Count<{ limits::ROUNDS }>>,
}

impl User {
    pub fn check(&self) -> Result<(), Problem> {
        let mistake = match (&self.says, &self.model) {
            (Some(_), None) if self.role.is_some() || self.turns.is_some() => {
                "`role` and `turns` are for a user that is a `model`"
            }
            (Some(_), None) | (None, Some(_)) => return Ok(()),
            _ => "a user needs either `says` or a `model`",
        };
        Err(Problem::bad_input(mistake))
    }

    /// How many turns the episode with these `vars` has.
    pub fn turns(&self, vars: &Vars) -> Result<usize, Problem> {
        match &self.says {
            Some(says) => Ok(1 + fixed_turns(says, vars)?.len()),
            None => Ok(self.turns.map_or(3, |count| count.0)),
        }
    }

    /// The turn that follows the `earlier` ones, each of which is given with its answer.
    pub fn next_turn(
        &self,
        earlier: &[[Arc<str>; 2]],
        vars: &Vars,
        mut models: Models,
    ) -> Step<Arc<str>> {
        let Some(model) = &self.model else {
            let turns = self.says.as_ref().map(|says| fixed_turns(says, vars)).transpose()?;
            return Ok(turns
                .into_iter()
                .flatten()
                .nth(earlier.len() - 1)
                .unwrap_or_default()
                .into());
        };
        let role = self.role.as_ref().map_or(Ok(ROLE.into()), |role| role.render(vars))?;
        // The model plays the user, so the two sides change places.
        let mut prompt = Prompt::new(&*role, "How can I help you?");
        prompt.turns.extend(earlier.iter().flat_map(|[said, answer]| {
            [Turn::new(Speaker::Assistant, &**said), Turn::new(Speaker::User, &**answer)]
        }));
        Ok(models.ask(model, prompt)?.text().trim().into())
    }
}

fn fixed_turns(says: &Expression, vars: &Vars) -> Result<Vec<String>, Problem> {
    let mut turns = match says.value(vars)? {
        Value::Array(turns) => turns,
        turn => vec![turn],
    };
    turns.retain(|turn| !turn.is_null() && !plain(turn).trim().is_empty());
    if turns.len() >= limits::ROUNDS {
        let message = format!("a conversation may have {} turns", limits::ROUNDS);
        return Err(Problem::bad_input(message).at(says.place()));
    }
    Ok(turns.iter().map(plain).collect())
}
