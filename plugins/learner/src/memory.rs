//! Estimates the memory that training will need, before it starts.

use std::{any::Any, collections::BTreeMap};

use inoculate_core::Problem;
use inoculate_engine::{Scenario, extend::MemoryEstimate};
use inoculate_local::Local;
use inoculate_model::{BATCH_TOKENS, Device, Footprint, Sizes};

use crate::settings::{Grpo, Side};

const GB: f64 = 1e9;

/// What training `side` takes beyond its loaded model.
pub fn footprint(sizes: &Sizes, device: Device, side: &Side) -> Footprint {
    let lora = (!side.all_weights).then_some(side.lora());
    let mut needs =
        sizes.training(device, lora, side.optimizer.micro_batch_tokens.unwrap_or(BATCH_TOKENS));
    if side.all_weights && side.warm_up.is_some() && device.is_gpu() {
        // The reference is then no longer the loaded model: it is held in f32, and read in bf16.
        needs.held += 2.0 * sizes.loaded();
        needs.gradient += sizes.loaded();
    }
    needs
}

/// Refuses to start if `needs` are more than the `free` bytes, and says what to change.
pub fn fit(needs: Footprint, all_weights: bool, free: f64) -> Result<(), Problem> {
    let total = needs.held + needs.update();
    if total <= free {
        return Ok(());
    }
    let remedy = if needs.fixed > free {
        "choose a smaller `model`, or shard it with `--gpus`"
    } else if needs.activations > needs.held + needs.gradient {
        "lower `optimizer: (micro_batch_tokens: ...)`"
    } else if all_weights {
        "train a LoRA adapter in place of `all_weights`"
    } else {
        "lower `lora: (rank: ...)`"
    };
    let needed = total / GB;
    let free = free / GB;
    Err(Problem::bad_input(format!(
        "training needs about {needed:.1} GB more, and {free:.1} GB is free; {remedy}"
    )))
}

/// The peak of a whole run, if the sizes of all its local models are known without a download.
pub fn estimate(settings: &Grpo, scenario: &Scenario) -> Option<MemoryEstimate> {
    let mut by_name = BTreeMap::new();
    let mut by_source = BTreeMap::new();
    for (name, provider) in scenario.models() {
        if let Some(local) = (&**provider as &dyn Any).downcast_ref::<Local>() {
            let sizes = local.sizes()?;
            by_name.insert(name, (local.source(), sizes));
            by_source.insert(local.source(), sizes);
        }
    }
    let on = |device| {
        let mut held = by_source.values().map(Sizes::loaded).sum::<f64>();
        let mut update = 0.0;
        for (_, side) in settings.learners() {
            let own = footprint(&by_name.get(&*side.model)?.1, device, side);
            // Models are updated one after another.
            held += own.held;
            update = own.update().max(update);
        }
        let overhead = by_source.values().map(|sizes| sizes.overhead(device)).fold(0.0, f64::max);
        Some(overhead + held + update)
    };
    let mut estimate = MemoryEstimate::new(on(Device::Cpu)?, on(Device::Cuda)?);
    estimate.sharded = sharded(settings, &by_name);
    Some(estimate)
}

/// With PyTorch: the bytes that all workers share, and those that each takes besides.
fn sharded(settings: &Grpo, models: &BTreeMap<&str, (String, Sizes)>) -> Option<[f64; 2]> {
    // Models with one source share a loaded copy, if they train weights of one shape or none.
    let mut loaded = BTreeMap::new();
    let mut trained = 0.0;
    let mut unsharded = 0.0;
    for (name, (source, sizes)) in models {
        let side = settings.learners().map(|(_, side)| side).find(|side| &*side.model == *name);
        let Some(side) = side else {
            loaded.insert((source, None), sizes.loaded());
            continue;
        };
        let lora = (!side.all_weights).then_some(side.lora());
        let [model, own] = sizes.sharded(lora);
        loaded.insert((source, Some(lora.map(|lora| lora.rank))), model);
        trained += own;
        let tokens = side.optimizer.micro_batch_tokens.unwrap_or(BATCH_TOKENS);
        unsharded = sizes.unsharded(tokens).max(unsharded);
    }
    (trained > 0.0).then(|| [loaded.values().sum::<f64>() + trained, unsharded])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_the_setting_that_would_help() {
        let remedy = |activations, held, free| {
            let needs = Footprint {
                fixed: 2.0 * GB,
                activations: activations * GB,
                held: held * GB,
                gradient: 0.0,
            };
            fit(needs, false, free * GB)
                .map_err(|problem| problem.to_string().split("; ").nth(1).unwrap().to_owned())
        };
        assert_eq!(remedy(3.0, 1.0, 6.0), Ok(()));
        assert_eq!(
            remedy(3.0, 1.0, 5.0).unwrap_err(),
            "lower `optimizer: (micro_batch_tokens: ...)`"
        );
        assert_eq!(remedy(1.0, 3.0, 5.0).unwrap_err(), "lower `lora: (rank: ...)`");
        assert_eq!(
            remedy(3.0, 1.0, 1.0).unwrap_err(),
            "choose a smaller `model`, or shard it with `--gpus`"
        );
    }
}
