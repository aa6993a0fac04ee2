//! This engine's side of `benches/compare`: `ours TASK MODEL_FOLDER` prints its figures as JSON.

use std::{error::Error, path::Path, sync::Arc, time::Instant};

use inoculate::{
    engine::{
        config::{Node, Registry},
        scenario::Draft,
        sim::{Case, Party, Played, rollout},
    },
    learner::{
        TrainingRun,
        trainer::{Example, Objective, Optimizer, Trainer},
    },
    prelude::*,
};
use inoculate_model::{
    Adapter, Device, Family, Job, LoraSettings, Model, Sampler,
    testing::{Shape, random_checkpoint},
};
use serde_json::{Value, json};

type Figures = Result<Value, Box<dyn Error>>;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let device = std::env::var("INOCULATE_DEVICE").map_or(Ok(Device::Cpu), |name| name.parse())?;
    let figures = match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["kernels", folder] => kernels(&Model::load(Path::new(folder), device)?)?,
        ["stream", folder] => stream(folder, device)?,
        ["step", folder] => step(folder, device, &[])?,
        ["full-step", folder] => {
            step(folder, device, &["success=Lottery", "train.sides.0.reward=[(Task), (Length)]"])?
        }
        ["write-large", folder] => write_large(Path::new(folder))?,
        ["large-step", folder] => large_step(&Model::load(Path::new(folder), device)?)?,
        _ => json!("run benches/compare"),
    };
    println!("{figures}");
    Ok(())
}

fn seconds<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let start = Instant::now();
    let result = work();
    (start.elapsed().as_secs_f64(), result)
}

fn random_jobs(count: u64, prompt_tokens: u64, max_tokens: usize) -> Vec<Job> {
    let prompt = |seed: u64| {
        (0..prompt_tokens).map(|at| 100 + Seed(seed).nth(at).below(40_000) as u32).collect()
    };
    (0..count)
        .map(|seed| Job {
            prompt: prompt(seed),
            max_tokens,
            temperature: 0.0,
            seed,
            stop: Vec::new(),
        })
        .collect()
}

/// Tokens a second on unrelated prompts, with an empty cache; the best of three.
fn kernels(model: &Model) -> Figures {
    let rate = |tokens: u64, jobs: Vec<Job>| {
        let run = |_| tokens as f64 / seconds(|| Sampler::new(model).generate(None, &jobs)).0;
        (0..3).map(run).fold(0.0, f64::max)
    };
    let decode = [1, 8, 32].map(|batch| rate(batch * 64, random_jobs(batch, 1, 64)));
    Ok(json!({"prefill": rate(8 * 128, random_jobs(8, 128, 1)), "decode": decode}))
}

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
    changes.iter().try_for_each(|change| draft.root.set(change))?;
    let scenario = Arc::new(draft.load(app.world().resource::<Registry>(), Split::Train)?);
    Policies::open(app.world_mut(), &scenario)?;
    Ok((app, scenario))
}

/// Plays 32 pairs of twins, and gives each agent's requests for the peers to answer.
fn stream(folder: &str, device: Device) -> Figures {
    let (mut app, scenario) = relay(folder, device, &[])?;
    let mut played: Vec<Played> = Vec::new();
    let (elapsed, result) = seconds(|| {
        rollout(app.world_mut(), &scenario, (0..32).map(|id| Case::new(Seed(0), id)), |done| {
            played.extend(done);
            Ok(())
        })
    });
    result?;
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
/// The rate is so low that the replies stay those of the untrained model.
fn step(folder: &str, device: Device, changes: &[&str]) -> Figures {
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
        relay(folder, device, &[&[&alone[..]], &sizes[..], changes].concat())?;
    let out = tempfile::tempdir()?;
    let mut run = TrainingRun::open(app.world_mut(), scenario, Seed(0), out.path())?;
    run.step()?;
    let (elapsed, reports) = seconds(|| (0..3).map(|_| run.step()).collect::<Result<Vec<_>, _>>());
    Ok(json!({"seconds": elapsed / 3.0, "steps": reports?}))
}

/// Random weights in the shape of Qwen2.5-1.5B.
fn write_large(folder: &Path) -> Figures {
    let mut shape = Shape::tiny(151_936);
    (shape.family, shape.layers, shape.hidden_size, shape.intermediate_size) =
        (Family::Qwen2, 28, 1536, 8960);
    (shape.heads, shape.key_value_heads) = (12, 2);
    random_checkpoint(folder, &shape, 0)?;
    Ok(json!({}))
}

/// One prompt × 4, at 1,024 tokens of context.
fn large_step(model: &Model) -> Figures {
    let adapter = Adapter::new(model, LoraSettings::default(), 0)?;
    let job = |seed| Job { seed, temperature: 1.0, ..random_jobs(1, 960, 64).remove(0) };
    let jobs: Vec<Job> = (0..4).map(job).collect();
    let step = || -> Figures {
        let mut examples = Vec::new();
        for (job, reply) in jobs.iter().zip(Sampler::new(model).generate(Some(&adapter), &jobs)) {
            let (reply, prompt, advantage) = (reply?, job.prompt.clone(), job.seed as f64 - 1.5);
            let (completion, old_log_probs) = (reply.tokens, reply.log_probs);
            examples.push(Example {
                prompt,
                completion,
                old_log_probs,
                temperature: 1.0,
                max_tokens: 64,
                advantage,
            });
        }
        let mut trainer =
            Trainer::new(model, adapter.clone(), Objective::default(), Optimizer::default())?;
        Ok(json!(trainer.update(&examples, 1e-4)?))
    };
    // A GPU compiles its kernels in the first step.
    if model.device().is_gpu() {
        step()?;
    }
    let (elapsed, stats) = seconds(step);
    Ok(json!({"seconds": elapsed, "update": stats?}))
}
