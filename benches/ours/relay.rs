//! Whole rollouts and steps of the scenario `relay`.

use std::{any::Any, sync::Arc};

use inoculate::{
    engine::{
        config::{Node, Registry},
        scenario::Draft,
        sim::{Case, Party, Played, rollout},
    },
    prelude::*,
};
use inoculate_learner::TrainingRun;
use inoculate_local::LocalPolicy;
use inoculate_model::Device;
use serde_json::json;

use crate::timing::{Figures, seconds};

/// One side with no twin, as the peers have. It is paid by chance, so that every group has a gradient.
const PLAIN_GRPO: [&str; 2] =
    ["success=Lottery", r#"train.sides=[(model: "team", reward: [(Task), (Length)])]"#];

/// A score by chance, so that every group has a gradient and every reply an advantage.
#[derive(serde::Deserialize)]
struct Lottery;

impl Judge for Lottery {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        Ok(Seed(input.record.episode).fraction())
    }
}

fn relay(folder: &str, device: Device, changes: &[&str]) -> Result<(App, Arc<Scenario>), Problem> {
    let mut app = App::new();
    app.add_plugins(DefaultPlugins).register_judge::<Lottery>("");
    app.world_mut().resource_mut::<inoculate::local::LocalModels>().device = device;
    let mut draft = Draft::read(&inoculate::bundled::scenario("relay")?)?;
    draft.root.set(&format!("models.team.model={}", Node::quote(folder)))?;
    // The limit that the peers have.
    draft.root.set("models.team.max_tokens=56")?;
    changes.iter().try_for_each(|change| draft.root.set(change))?;
    let scenario = Arc::new(draft.load(app.world().resource::<Registry>(), Split::Train)?);
    Policies::open(app.world_mut(), &scenario)?;
    Ok((app, scenario))
}

/// Plays 32 pairs of twins, and gives each agent's requests for the peers to answer.
pub fn stream(folder: &str, device: Device, changes: &[&str]) -> Figures {
    let (mut app, scenario) = relay(folder, device, changes)?;
    let mut played: Vec<Played> = Vec::new();
    let (elapsed, _) = seconds(|| {
        Ok(rollout(app.world_mut(), &scenario, (0..32).map(|id| Case::new(Seed(0), id)), |done| {
            played.extend(done);
            Ok(())
        })?)
    })?;
    let wave = |seat| {
        let exchanges =
            played.iter().flat_map(Played::episodes).flat_map(|episode| &episode.exchanges);
        let traces = exchanges.filter(|call| call.party == Party::Agent(seat)).filter_map(|call| {
            let trace = call.reply.as_ref()?.as_ref().ok()?.trace.as_ref()?;
            Some(json!({"turns": call.prompt.turns, "prompt": trace.prompt, "reply_tokens": trace.sampled.len()}))
        });
        traces.collect::<Vec<_>>()
    };
    Ok(json!({"seconds": elapsed, "waves": [wave(0), wave(1), wave(2)]}))
}

/// The mean time of a step of 12 prompts × 4 with one agent, after a first step that is not timed.
/// Every reply runs to the limit of 56 tokens, as the peer's do.
pub fn step(folder: &str, device: Device, changes: &[&str]) -> Figures {
    let Some(agents) =
        Draft::read(&inoculate::bundled::scenario("relay")?)?.root.get("agents").cloned()
    else {
        return Err("relay has no agents".into());
    };
    let alone = format!("agents=[{}]", agents.items()[0]);
    let sizes = [
        "train.tasks=12",
        "train.group=4",
        "train.redraws=0",
        "train.sides.0.rate=1e-7",
        "train.sides.0.temperature=0.7",
    ];
    let (mut app, scenario) =
        relay(folder, device, &[&[&alone[..]], &PLAIN_GRPO[..], &sizes[..], changes].concat())?;
    let policy = app.world_mut().resource_mut::<Policies>().into_inner().named("team");
    let local = policy.and_then(|policy| (policy as &mut dyn Any).downcast_mut::<LocalPolicy>());
    local.ok_or("relay's model is not local")?.ignores_end_tokens = true;
    let out = tempfile::tempdir()?;
    let mut run = TrainingRun::open(app.world_mut(), scenario, Seed(0), out.path())?;
    run.step()?;
    let (elapsed, reports) =
        seconds(|| Ok((0..3).map(|_| run.step()).collect::<Result<Vec<_>, _>>()?))?;
    Ok(json!({"seconds": elapsed / 3.0, "steps": reports}))
}

/// The same for 4 prompts × 4, where the agent's role starts with 1,500 tokens of tools' schemas.
pub fn tool_step(folder: &str, device: Device) -> Figures {
    let schema = |number| {
        let order =
            json!({"type": "string", "description": "The order's number, as the note gives it"});
        let reason =
            json!({"type": "string", "description": "Why the record is needed, in a sentence"});
        let description = "Looks up one kind of record of an order, and gives all of its fields.";
        let parameters = json!({"type": "object", "properties": {"order": order, "reason": reason}, "required": ["order"]});
        format!(
            "{}\n",
            json!({"name": format!("read_record_{number}"), "description": description, "parameters": parameters})
        )
    };
    let relay = Draft::read(&inoculate::bundled::scenario("relay")?)?;
    let role = relay.root.get("agents").and_then(|agents| agents.items()[0].get("role")?.text());
    let role =
        String::from_iter((0..18).map(schema)) + role.ok_or("relay's first agent has no role")?;
    let role = format!("agents.0.role={}", Node::quote(&role));
    let mut figures = step(folder, device, &[&role, "train.tasks=4"])?;
    figures["wave"] = stream(folder, device, &[&role])?["waves"][0].take();
    Ok(figures)
}
