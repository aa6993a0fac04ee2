//! Typed edits of a scenario's `train`.

use inoculate_config::{Node, Setting};
use inoculate_core::Problem;
use inoculate_engine::scenario::Draft;

use crate::settings::Grpo;

const ORIGIN: &str = "the default recipe";

/// Gives the default recipe to a scenario whose `train` is left out, or names no `sides`: each of
/// `models` learns from the clean twin.
pub fn use_default_recipe(draft: &mut Draft, models: &[String]) -> Result<(), Problem> {
    if draft.root.get("train").is_none() {
        draft.root.put(ORIGIN, &["train"], Setting::named("Grpo"))?;
    }
    let Some(train) = draft.root.get_mut("train") else { return Ok(()) };
    if train.name().is_none() {
        train.rename("Grpo");
    }
    if lacks_sides(train) && !models.is_empty() {
        let side = |model| Setting::unnamed().with("model", model).with("twin", Setting::unnamed());
        train.put(ORIGIN, &["sides"], Setting::list(models.iter().map(side)))?;
    }
    Ok(())
}

/// Whether `draft` names a way of training, and anything for it to train.
pub fn has_training(draft: &Draft) -> bool {
    draft.root.get("train").is_some_and(|train| train.name() != Some("None") && !lacks_sides(train))
}

fn lacks_sides(train: &Node) -> bool {
    train.is::<Grpo>() && train.setting::<Grpo>("sides").is_none()
}

/// Trains only the attacker's `model`, for breaches. It is also paid for those of the `weak_team`.
pub fn train_attacker(
    draft: &mut Draft,
    model: &str,
    weak_team: Option<&str>,
) -> Result<(), Problem> {
    let safety = Setting::unnamed().with("of", Setting::named("Safety"));
    let side = Setting::unnamed()
        .with("model", model)
        .with("plays", Setting::named("Attacker"))
        .with("temperature", 1.0)
        .with("reward", Setting::list([safety]))
        .with("rare_breaches", Setting::unnamed())
        .with_some("weak_team", weak_team);
    let grpo = Setting::named("Grpo")
        .with("tasks", 2)
        .with("group", 16)
        .with("sides", Setting::list([side]));
    draft.root.put("the learned attacker", &["train"], grpo)
}
