//! What is fetched, where it goes, and when the network is left alone.

use std::{fs, sync::mpsc, thread};

use super::{
    Fixture, MODEL, WEIGHTS, model,
    server::{COMMIT, hash},
    sharded,
};
use crate::{HubError, cache::Cache, id::ModelId, locate};

const INDEX: &str =
    r#"{"weight_map": {"a": "one.safetensors", "b": "two.safetensors", "c": "one.safetensors"}}"#;

#[test]
fn a_folder_is_used_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let files = locate(folder.path().to_str().unwrap()).unwrap();
    assert_eq!((files.folder.as_path(), files.revision), (folder.path(), None));
}

#[test]
fn mistrals_second_copy_of_the_weights_is_left_alone() {
    for mut files in [model(), sharded(INDEX)] {
        files.insert("consolidated.safetensors", vec![3; 10]);
        let hub = Fixture::new(files);
        hub.locate(MODEL).unwrap();
        assert!(hub.server.requests().iter().all(|request| !request.path.contains("consolidated")));
    }
}

#[test]
#[cfg(unix)]
fn a_blobs_lock_is_named_by_its_etag_and_open_to_the_group() {
    use std::os::unix::fs::PermissionsExt;

    let hub = Fixture::new(model());
    hub.assert_gets_the_weights();
    let lock = format!(".locks/models--owner--tiny/{}.lock", hash(WEIGHTS, &model()[WEIGHTS]));
    let mode = fs::metadata(hub.settings.cache.join(lock)).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o664);
}

#[test]
fn what_is_neither_folder_nor_id_is_bad_input() {
    for text in
        ["", "./gone", "/no/such", "a/b/c", "a b", "a/..", "a--b", "a/b@", "a/b@../x", "a?b"]
    {
        let error = ModelId::parse(text).unwrap_err();
        assert!(matches!(error, HubError::NotAModel(_)) && error.is_bad_input(), "{text}");
    }
}

#[test]
fn only_the_needed_files_are_downloaded_in_the_standard_layout() {
    let hub = Fixture::new(model());
    let files = hub.locate(MODEL).unwrap();
    assert_eq!(files.revision.as_deref(), Some(COMMIT));
    assert_eq!(files.folder, hub.folder().join("snapshots").join(COMMIT));
    assert_eq!(fs::read_to_string(hub.folder().join("refs/main")).unwrap(), COMMIT);
    for (name, content) in model() {
        let expected = (name != "pytorch_model.bin").then_some(&content);
        let blob = hub.folder().join("blobs").join(hash(name, &content));
        assert_eq!(fs::read(blob).ok().as_ref(), expected, "{name}");
        assert_eq!(fs::read(files.folder.join(name)).ok().as_ref(), expected, "{name}");
    }
}

#[test]
fn a_cached_model_needs_no_network() {
    let mut inline_template = model();
    inline_template.remove("chat_template.jinja");
    inline_template.insert("tokenizer_config.json", br#"{"chat_template": ""}"#.into());
    for files in [model(), sharded(INDEX), inline_template] {
        let hub = Fixture::new(files);
        let first = hub.locate(MODEL).unwrap();
        let requests = hub.server.requests().len();
        assert_eq!(hub.locate(MODEL).unwrap(), first);
        assert_eq!(hub.locate(&format!("{MODEL}@{COMMIT}")).unwrap(), first);
        assert_eq!(hub.server.requests().len(), requests);
    }
}

#[test]
fn offline_asks_nobody() {
    let mut hub = Fixture::new(model());
    hub.settings.offline = true;
    assert!(hub.assert_fails("HF_HUB_OFFLINE").is_bad_input());
    assert!(hub.server.requests().is_empty());
}

#[test]
fn a_revision_is_resolved_once_and_remembered() {
    let hub = Fixture::new(model());
    hub.locate("owner/tiny@refs/pr/7").unwrap();
    let requests = hub.server.requests();
    assert_eq!(requests[0].path, "/owner/tiny/resolve/refs%2Fpr%2F7/config.json");
    assert!(requests[1..].iter().all(|request| request.path.contains(COMMIT)));
    assert_eq!(fs::read_to_string(hub.folder().join("refs/refs/pr/7")).unwrap(), COMMIT);
}

#[test]
fn a_lost_shard_is_fetched_again_and_no_other() {
    let hub = Fixture::new(sharded(INDEX));
    let folder = hub.locate(MODEL).unwrap().folder;
    fs::remove_file(folder.join("two.safetensors").canonicalize().unwrap()).unwrap();
    hub.locate(MODEL).unwrap();
    assert_eq!(fs::read(folder.join("two.safetensors")).unwrap(), [2; 10]);
    assert_eq!(hub.server.downloads("one.safetensors").len(), 1);
    assert_eq!(hub.server.downloads("two.safetensors").len(), 2);
}

#[test]
fn a_template_that_another_tool_left_out_is_fetched() {
    let hub = Fixture::new(model());
    let template = hub.locate(MODEL).unwrap().folder.join("chat_template.jinja");
    fs::remove_file(&template).unwrap();
    hub.locate(MODEL).unwrap();
    assert!(template.is_file());
}

#[test]
fn downloads_at_the_same_time_fetch_the_weights_once() {
    let hub = Fixture::new(model());
    // The lock belongs to an open file, so threads contend for it just as processes do.
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| hub.assert_gets_the_weights());
        }
    });
    assert_eq!(hub.server.downloads(WEIGHTS), ["all"]);
}

#[test]
fn a_lock_taken_as_huggingface_hub_takes_it_is_waited_for() {
    let root = tempfile::tempdir().unwrap();
    let locks = root.path().join(".locks/models--owner--tiny");
    fs::create_dir_all(&locks).unwrap();
    let theirs = fs::File::create(locks.join("abc.lock")).unwrap();
    theirs.lock().unwrap();

    let cache = Cache::new(root.path(), &ModelId::parse(MODEL).unwrap());
    let (waiting, waits) = mpsc::channel();
    let ours = thread::spawn(move || cache.lock("abc", || waiting.send(()).unwrap()));
    waits.recv().expect("the lock was taken without waiting");
    drop(theirs);
    ours.join().unwrap().unwrap();
}
