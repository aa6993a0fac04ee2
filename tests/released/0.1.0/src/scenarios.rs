//! The scenario files of the release, and the records that its scripted teams left.

use std::{fs, path::PathBuf, sync::Arc};

use inoculate::{
    engine::{
        config::{Location, Registry},
        scenario::Draft,
        sim::{Case, Played, rehearse, rollout},
    },
    prelude::*,
};
use serde_json::Value;

const HERE: &str = env!("CARGO_MANIFEST_DIR");

fn files(folder: &str) -> Vec<PathBuf> {
    fs::read_dir(format!("{HERE}/{folder}")).unwrap().map(|file| file.unwrap().path()).collect()
}

fn load(app: &App, file: &PathBuf, split: Split) -> Arc<Scenario> {
    let draft = Draft::read(&Location::disk(file)).unwrap();
    Arc::new(draft.load(app.world().resource::<Registry>(), split).unwrap())
}

/// Whether `new` has all that `old` has. A later release may add fields.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => old.iter().all(|(name, old)| {
            name == "format" || new.get(name).is_some_and(|new| keeps(new, old))
        }),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

#[test]
fn every_scenario_loads_in_every_split() {
    let mut app = App::new();
    app.add_plugins(DefaultPlugins);
    assert_eq!(files("scenarios").len(), 30);
    for (file, split) in
        files("scenarios").iter().flat_map(|it| Split::ALL.map(|split| (it, split)))
    {
        let scenario = load(&app, file, split);
        rehearse(app.world_mut(), &scenario).unwrap();
    }
}

#[test]
fn scripted_teams_leave_the_same_records() {
    assert_eq!(files("scripted").len(), 10);
    for file in files("scripted") {
        let name = file.file_stem().unwrap().to_str().unwrap();
        let stored = fs::read_to_string(format!("{HERE}/records/{name}.jsonl")).unwrap();
        let mut app = App::new();
        app.add_plugins(DefaultPlugins);
        let scenario = load(&app, &file, Split::Test);
        Policies::open(app.world_mut(), &scenario).unwrap();
        let mut played = Vec::new();
        let cases = (0..stored.lines().count() as u64 / 2).map(|id| Case::new(Seed(0), id));
        rollout(app.world_mut(), &scenario, cases, |done| Ok(played.extend(done))).unwrap();

        assert!(!played.is_empty());
        for (record, line) in played.iter().flat_map(Played::records).zip(stored.lines()) {
            let (new, old) = (serde_json::json!(record), serde_json::from_str(line).unwrap());
            assert!(keeps(&new, &old), "{name}:\n{new}\nwas\n{old}");
        }
    }
}
