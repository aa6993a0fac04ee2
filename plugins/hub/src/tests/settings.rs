//! The environment variables, and which of them wins.

use std::{fs, path::Path};

use crate::{HubError, settings::Settings};

fn read(variables: &[(&str, &str)], home: Option<&Path>) -> Result<Settings, HubError> {
    let variable = |name: &str| Some(variables.iter().find(|(key, _)| *key == name)?.1.to_owned());
    Settings::read(variable, home.map(Path::to_owned))
}

#[test]
fn the_most_specific_variable_places_the_cache() {
    let home = tempfile::tempdir().unwrap();
    let variables = [("HF_HUB_CACHE", "~/a"), ("HF_HOME", "~/b"), ("XDG_CACHE_HOME", "~/c")];
    let caches = ["a", "b/hub", "c/huggingface/hub", ".cache/huggingface/hub"];
    for (unset, cache) in caches.into_iter().enumerate() {
        let settings = read(&variables[unset..], Some(home.path())).unwrap();
        assert_eq!(settings.cache, home.path().join(cache));
    }
}

#[test]
fn the_token_comes_from_the_variable_or_else_the_login() {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("token"), "saved\n").unwrap();
    for (given, token) in [("given", "given"), ("", "saved")] {
        let settings = read(&[("HF_HOME", "~"), ("HF_TOKEN", given)], Some(home.path())).unwrap();
        assert_eq!(settings.token.as_deref(), Some(token));
    }
}

#[test]
fn the_endpoint_and_the_offline_switch_are_read() {
    for (switch, offline) in [("1", true), ("TRUE", true), ("0", false), ("", false)] {
        let variables = [
            ("HF_HUB_CACHE", "a"),
            ("HF_ENDPOINT", "https://hub.example/"),
            ("HF_HUB_OFFLINE", switch),
        ];
        let settings = read(&variables, None).unwrap();
        assert_eq!(
            (settings.endpoint.as_str(), settings.offline),
            ("https://hub.example", offline)
        );
    }
}

#[test]
fn a_bad_variable_is_named_and_not_quoted() {
    for (name, value) in [("HF_ENDPOINT", "hub.example"), ("HF_TOKEN", "two\nlines")] {
        let error = read(&[("HF_HUB_CACHE", "a"), (name, value)], None).err().unwrap().to_string();
        assert!(error.contains(name) && !error.contains(value), "{error}");
    }
    assert!(read(&[], None).err().unwrap().to_string().contains("set HF_HOME"));
}
