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
    let variables = [
        ("HF_HUB_CACHE", "~/a"),
        ("HUGGINGFACE_HUB_CACHE", "~/old"),
        ("HF_HOME", "~/b"),
        ("XDG_CACHE_HOME", "~/c"),
    ];
    let caches = ["a", "old", "b/hub", "c/huggingface/hub", ".cache/huggingface/hub"];
    for (unset, cache) in caches.into_iter().enumerate() {
        let settings = read(&variables[unset..], Some(home.path())).unwrap();
        assert_eq!(settings.cache, home.path().join(cache));
    }
}

#[test]
fn the_token_comes_from_the_variable_or_else_the_login() {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("token"), "saved\n").unwrap();
    fs::write(home.path().join("other"), "elsewhere").unwrap();
    let variables = [
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"),
        ("HF_TOKEN", "given"),
        ("HUGGING_FACE_HUB_TOKEN", "old"),
        ("HF_TOKEN_PATH", "~/other"),
        ("HF_TOKEN", ""),
        ("HF_HOME", "~"),
    ];
    let tokens = [None, Some("given"), Some("old"), Some("elsewhere"), Some("saved")];
    for (unset, token) in tokens.into_iter().enumerate() {
        let settings = read(&variables[unset..], Some(home.path())).unwrap();
        assert_eq!(settings.token.as_deref(), token);
    }
}

#[test]
fn the_switch_of_transformers_counts_unless_the_hubs_own_is_set() {
    for (own, offline) in [("", true), ("0", false)] {
        let variables = [("HF_HOME", "a"), ("TRANSFORMERS_OFFLINE", "1"), ("HF_HUB_OFFLINE", own)];
        assert_eq!(read(&variables, None).unwrap().offline, offline);
    }
}

#[test]
fn the_timeouts_and_the_progress_bar_are_read() {
    let variables = [
        ("HF_HOME", "a"),
        ("HF_HUB_ETAG_TIMEOUT", "7"),
        ("HF_HUB_DOWNLOAD_TIMEOUT", "0"),
        ("HF_HUB_DISABLE_PROGRESS_BARS", "1"),
    ];
    let settings = read(&variables, None).unwrap();
    assert_eq!((settings.etag_timeout.as_secs(), settings.download_timeout.as_secs()), (7, 30));
    assert!(!settings.progress_bar && read(&variables[..1], None).unwrap().progress_bar);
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
