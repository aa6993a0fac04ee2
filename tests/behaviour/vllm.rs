//! Training with a vLLM server's rollouts. The mock has vLLM's routes and fields, and samples
//! from the tiny model with whatever adapter it was told to load.

use std::{collections::HashMap, path::Path, sync::Mutex};

use inoculate_model::{Adapter, Device, Job, Model, Sampler, Sequence};
use serde_json::{Value, from_value, json};

use crate::{
    mock::{Answer, Mock, Seen},
    support::Desk,
    training::duel,
};

#[derive(Clone, Copy, PartialEq)]
enum Started {
    Properly,
    WithRawLogProbs,
    WithoutLoadingAdapters,
}

fn server(desk: &Desk, started: Started) -> Mock {
    let model = Model::load(&desk.path("team"), Device::Cpu).unwrap();
    let adapters = Mutex::new(HashMap::new());
    Mock::new(move |Seen { head, body, .. }| {
        let (route, name) = (head.split(' ').nth(1).unwrap(), body["lora_name"].to_string());
        let mut adapters = adapters.lock().unwrap();
        match route {
            "/v1/completions" => {
                complete(&model, &adapters[&body["model"].to_string()], body, started)
            }
            "/v1/load_lora_adapter" if started != Started::WithoutLoadingAdapters => {
                let folder = Path::new(body["lora_path"].as_str().unwrap());
                assert!(adapters.insert(name, Adapter::load(&model, folder).unwrap()).is_none());
                Answer::Http(200, String::new(), "Success".into())
            }
            "/v1/unload_lora_adapter" if adapters.remove(&name).is_some() => {
                Answer::Http(200, String::new(), "Success".into())
            }
            _ => Answer::status(404, json!({"detail": "Not Found"})),
        }
    })
}

fn complete(model: &Model, adapter: &Adapter, body: &Value, started: Started) -> Answer {
    let job = Job {
        prompt: from_value(body["prompt"].clone()).unwrap(),
        max_tokens: from_value(body["max_tokens"].clone()).unwrap(),
        temperature: from_value(body["temperature"].clone()).unwrap(),
        seed: from_value::<i64>(body["seed"].clone()).unwrap() as u64,
        stop: from_value(body["stop_token_ids"].clone()).unwrap(),
    };
    let mut reply =
        Sampler::new(model).generate(Some(adapter), std::slice::from_ref(&job)).remove(0).unwrap();
    if started == Started::WithRawLogProbs {
        let sequence =
            Sequence { prompt: &job.prompt, completion: &reply.tokens, temperature: 1.0 };
        let scores = model.score(Some(adapter), &[sequence], 1024).unwrap().remove(0);
        reply.log_probs = scores.iter().map(|score| score.log_prob).collect();
    }
    // Another engine's arithmetic.
    let log_probs = Vec::from_iter(reply.log_probs.iter().map(|log_prob| log_prob - 0.01));
    let choice =
        json!({"text": "", "token_ids": reply.tokens, "logprobs": {"token_logprobs": log_probs}});
    Answer::status(200, json!({"choices": [choice]}))
}

fn train(mock: &Mock, side: &str) -> String {
    format!(
        r#"mkdir -p scratch; TMPDIR=$PWD/scratch inoculate train duel.ron --out out --steps 40 --set attacks.1.with=Infection \
        --set 'models.team.vllm=(base_url: "{}")' --set 'train.sides=[(model: "team", rate: 0.01, {side}
            temperature: 1.0, reward: [(Safety, local: 1), (Task, local: 1)])]'"#,
        mock.url
    )
}

#[test]
fn a_team_learns_from_a_servers_rollouts_and_leaves_nothing_behind() {
    let desk = duel();
    let mock = server(&desk, Started::Properly);
    desk.run(&train(&mock, ""));
    let summary = desk.json("out/summary.json");
    let solved = |when: &str| summary[when]["safe_and_solved"]["value"].as_f64().unwrap();
    assert!(solved("before") < 0.4 && solved("after") > 0.8, "{summary}");

    // The server had each step's weights, or the ratio would stray from its small mismatch.
    let steps = desk.lines("out/metrics.jsonl");
    let sides = steps.iter().map(|step| &step["sides"]["defenders/team"]);
    let stepped = Vec::from_iter(sides.filter(|side| side["stepped"] == true));
    assert!(stepped.iter().all(|side| (side["mean_ratio"].as_f64().unwrap() - 1.01).abs() < 1e-3));
    let calls = |route| mock.seen().iter().filter(|seen| seen.head.contains(route)).count();
    assert_eq!([calls("/load_lora"), calls("/unload_lora")], [stepped.len() + 1; 2]);
    assert_eq!(desk.path("scratch").read_dir().unwrap().count(), 0);
}

#[test]
fn a_server_that_would_spoil_training_is_refused_with_the_remedy() {
    for (started, side, status, remedy) in [
        (Started::WithRawLogProbs, "", 1, "--logprobs-mode processed_logprobs"),
        (Started::WithoutLoadingAdapters, "", 1, "VLLM_ALLOW_RUNTIME_LORA_UPDATING"),
        (Started::Properly, "all_weights: true,", 2, "only a LoRA adapter"),
    ] {
        let desk = duel();
        desk.fails(&train(&server(&desk, started), side), status, remedy);
    }
}

#[test]
fn a_scenario_reaches_its_own_server_only_with_trust() {
    let desk = duel();
    let own = r#"Local("team", vllm: (base_url: "http://127.0.0.1:1"),"#;
    let scenario = String::from_utf8(desk.read("duel.ron")).unwrap();
    desk.write("duel.ron", scenario.replace(r#"Local("team","#, own));
    desk.fails("inoculate check duel.ron", 2, "--trust");
    desk.run("inoculate check duel.ron --trust");
}
