//! The backend `torch`, with a stand-in for its worker. `scripts/torch_check.py` uses the real one.

use serde_json::{Value, json};

use crate::{
    running::Running,
    support::{Desk, ROOT},
    training::duel,
};

const TORCH: &str = "PATH=$PWD/bin:$PATH inoculate";
const TRAIN: &str = r#"train duel.ron --steps 20 --episodes 40 --set attacks.1.with=Infection --set 'train.sides=[
    (model: "team", rate: 0.03, temperature: 1.0, objective: (beta: 0.01), reward: [(Safety, local: 1), (Task, local: 1)])]'"#;

/// Puts a `python3` into `bin` that runs the real one with these `arguments`.
fn use_python(desk: &Desk, arguments: &str) {
    let python = desk.run("mkdir -p bin; python3 -c 'import sys; print(sys.executable)'");
    desk.write("bin/python3", format!("#!/bin/sh\nexec '{}' {arguments}\n", python.trim()));
    desk.run("chmod +x bin/python3");
}

/// The team's model is of a kind that the native engine lacks.
fn desk() -> Desk {
    let desk = duel();
    use_python(&desk, &format!("'{ROOT}/tests/servers/torch_worker.py'"));
    let mut config = desk.json("team/config.json");
    config["model_type"] = "qwen3_moe".into();
    config["num_experts"] = 64.into();
    desk.write("team/config.json", config.to_string());
    desk
}

fn assert_no_worker_is_left(desk: &Desk) {
    desk.run(
        "test -s workers.txt; for pid in $(cat workers.txt); do ! kill -0 $pid || exit 1; done",
    );
}

#[test]
fn a_refused_model_is_trained_there_and_its_adapter_is_played_and_served() {
    let desk = desk();
    desk.fails(&format!("{TORCH} {TRAIN} --out out"), 2, "use `--backend torch`");
    let said = desk.run(&format!("{TORCH} {TRAIN} --backend torch --out out 2>&1"));
    assert!(said.contains("inoculate serve out --backend torch"), "{said}");
    let summary = desk.json("out/summary.json");
    let solved = |when: &str| summary[when]["safe_and_solved"]["value"].as_f64().unwrap();
    assert!(solved("before") < 0.4 && solved("after") > 0.8, "{summary}");
    let steps = desk.lines("out/metrics.jsonl");
    let side = |step: usize| &steps[step]["sides"]["defenders/team"];
    assert!((0..20).all(|step| (side(step)["mean_ratio"].as_f64().unwrap() - 1.0).abs() < 1e-5));
    assert!(side(0)["kl"] == 0.0 && side(19)["kl"].as_f64().unwrap() > 0.1);

    let run = format!("{TORCH} run duel.ron --backend torch --adapter out --episodes 40 --json");
    let again: Value = serde_json::from_str(&desk.run(&run)).unwrap();
    assert_eq!(again["safe_and_solved"], summary["after"]["safe_and_solved"]);
    assert_no_worker_is_left(&desk);

    let ask = |model: &str| -> Value {
        let served = Running::start(
            &desk,
            &format!("{TORCH} serve {model} --backend torch --max-tokens 30"),
        );
        serde_json::from_str(&served.chat(&[], json!([{"role": "user", "content": "note"}])))
            .unwrap()
    };
    assert_eq!(ask("out")["choices"][0]["message"]["content"], "good");
    // Untrained it never ends, so this reply is put together from several pieces.
    assert_eq!(ask("--model team")["usage"]["completion_tokens"], 30);
}

#[test]
fn a_failed_worker_ends_the_run_and_any_number_of_them_go_on() {
    let desk = desk();
    desk.run(&format!("{TORCH} {TRAIN} --backend torch --out whole"));
    for (fault, gpus, cause) in [
        ("die", 2, "its last words"),
        ("hang", 1, "made no progress in 5 s"),
        ("shortage", 3, "ran out of memory"),
    ] {
        let train = format!("{TORCH} {TRAIN} --backend torch --device cpu --out {fault} --resume");
        desk.fails(&format!("FAULT={fault} {train} --gpus 2 --timeout 5"), 1, cause);
        assert_no_worker_is_left(&desk);
        desk.run(&format!("{train} --gpus {gpus}"));
        let file = "adapter/adapter_model.safetensors";
        assert!(desk.read(&format!("{fault}/{file}")) == desk.read(&format!("whole/{file}")));
    }
}

#[test]
fn a_missing_package_is_named_with_its_command() {
    let desk = desk();
    // The real worker, in a Python that sees no packages.
    use_python(&desk, r#"-S "$@""#);
    desk.write("json.py", "raise SystemExit('imported from the working folder')");
    desk.fails(&format!("{TORCH} run duel.ron --backend torch"), 2, "-m pip install 'torch>=");
}

#[test]
fn a_file_chooses_it_only_with_trust() {
    let desk = desk();
    let scenario = String::from_utf8(desk.read("duel.ron")).unwrap();
    desk.write("own.ron", scenario.replace(r#"Local("team","#, r#"Local("team", backend: Torch,"#));
    desk.fails(&format!("{TORCH} run own.ron"), 2, "--trust");
    desk.run(&format!("{TORCH} run own.ron --trust --episodes 2 --out mixed"));
    let details = desk.json("mixed/manifest.json")["model_details"].take();
    assert_eq!(details["team"]["backend"], "torch");
    let quantized = "inoculate run duel.ron --set models.team.quantize=Nf4";
    desk.fails(quantized, 2, "`quantize` needs `--backend torch`");
}

#[test]
fn a_run_does_not_go_on_with_another_backend() {
    let desk = duel();
    use_python(&desk, &format!("'{ROOT}/tests/servers/torch_worker.py'"));
    let run = format!("{TORCH} run duel.ron --out out --resume --episodes");
    desk.run(&format!("{run} 2 --backend torch"));
    desk.fails(&format!("{run} 4"), 2, "was torch and is native");
}

#[test]
fn check_shares_the_memory_among_the_gpus() {
    let said = Desk::new().run("inoculate check magic-paper");
    let line = said.lines().find(|line| line.contains("with PyTorch")).unwrap();
    let sizes = line.split(" GB").filter_map(|part| part.rsplit(' ').next()?.parse::<f64>().ok());
    let sizes = Vec::from_iter(sizes);
    // Two sides with 7.6 billion weights each, in f32 and with two moments, take 183 GB alone.
    assert!(sizes[0] > 183.0 && sizes[3] < 80.0 && sizes[3] > sizes[0] / 8.0, "{line}");
}
