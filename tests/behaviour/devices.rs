//! Which device a run takes. `scripts/gpu_check.py` does the same for GPUs.

use inoculate::local::Device;

use crate::{support::Desk, training::duel};

fn device_of(desk: &Desk, run: &str) -> String {
    let manifest = desk.json(&format!("{run}/manifest.json"));
    manifest["model_details"]["team"]["device"].as_str().unwrap().to_owned()
}

#[test]
fn the_manifest_names_the_device_that_auto_chose() {
    let desk = duel();
    desk.run("inoculate run duel.ron --episodes 2 --out chosen");
    let chosen = device_of(&desk, "chosen");
    assert_ne!(chosen.parse::<Device>().unwrap(), Device::Auto);
    desk.run(&format!("inoculate run duel.ron --episodes 2 --out named --device {chosen}"));
    assert!(desk.read("named/episodes.jsonl") == desk.read("chosen/episodes.jsonl"));
}

#[test]
fn a_resumed_run_or_sweep_keeps_its_device() {
    let desk = duel();
    desk.run("inoculate run duel.ron --episodes 2 --out run --device cpu");
    desk.run("inoculate run duel.ron --episodes 4 --out run --resume");
    assert_eq!(
        (device_of(&desk, "run"), desk.lines("run/episodes.jsonl").len()),
        ("cpu".into(), 8)
    );

    let sweep = "inoculate sweep duel.ron --episodes 2 --over 'agents.0.role=[\"first\", \"note\"]' --out grid";
    desk.run(&format!("{sweep} --device cpu"));
    let last = desk.json("grid/summary.json")["cells"][1]["folder"].as_str().unwrap().to_owned();
    desk.run(&format!("rm -r 'grid/{last}'; {sweep} --resume"));
    assert_eq!(device_of(&desk, &format!("grid/{last}")), "cpu");
}

#[cfg(not(feature = "cuda"))]
#[test]
fn a_run_does_not_go_on_without_its_device() {
    let (desk, run) = (duel(), "inoculate run duel.ron --episodes 2 --out run");
    desk.run(&format!("{run} --device cpu"));
    let manifest = String::from_utf8(desk.read("run/manifest.json")).unwrap();
    desk.write("run/manifest.json", manifest.replace(r#""cpu""#, r#""cuda""#));
    desk.fails(&format!("{run} --resume"), 2, "keeps the device that it began on");
}
