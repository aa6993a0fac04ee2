//! Refusals, broken transfers, a full disk and a server that cannot be trusted.

use std::fs;

use super::{
    Fixture, WEIGHTS, model,
    server::{COMMIT, Response, Server, hash, serve},
    sharded,
};
use crate::client::{MAX_ATTEMPTS, follow};

#[test]
fn refusals_say_what_to_do_and_are_not_retried() {
    for (status, code, words) in [
        (404, "", "no such model"),
        (401, "RepoNotFound", "no such model"),
        (404, "RevisionNotFound", "no such model or revision"),
        (401, "GatedRepo", "accept its terms"),
        (403, "GatedRepo", "accept its terms"),
        (401, "", "HF_TOKEN is valid"),
    ] {
        let hub = Fixture::answering(move |_| Response::new(status).with("x-error-code", code));
        assert!(hub.assert_fails(words).is_bad_input());
        assert_eq!(hub.server.requests().len(), 1);
    }
}

#[test]
fn a_model_that_lacks_a_file_is_refused_before_any_download() {
    for (missing, words) in [(WEIGHTS, "no safetensors"), ("tokenizer.json", "no tokenizer.json")] {
        let mut files = model();
        files.remove(missing);
        let hub = Fixture::new(files);
        assert!(hub.assert_fails(words).is_bad_input());
        assert!(hub.server.requests().iter().all(|request| request.method == "HEAD"));
    }
}

#[test]
fn a_cut_off_download_is_resumed() {
    let hub = Fixture::spoiling(2, |response| response.body.truncate(300));
    hub.assert_gets_the_weights();
    assert_eq!(hub.server.downloads(WEIGHTS), ["all", "bytes=300-", "bytes=600-"]);
}

#[test]
fn retries_are_bounded_and_the_next_run_resumes() {
    let hub = Fixture::spoiling(MAX_ATTEMPTS, |response| response.body.truncate(100));
    assert!(!hub.assert_fails("broke off at byte 500 of 1000").is_bad_input());
    assert!(!hub.folder().join("snapshots").join(COMMIT).join(WEIGHTS).exists());
    hub.assert_gets_the_weights();
    assert_eq!(hub.server.downloads(WEIGHTS).last().unwrap(), "bytes=500-");
}

#[test]
fn a_server_that_ignores_ranges_starts_the_file_again() {
    let hub = Fixture::spoiling(2, |response| match response.status {
        200 => response.body.truncate(300),
        _ => {
            *response = Response::new(200).with("content-length", 1000);
            response.body = model()[WEIGHTS].clone();
        }
    });
    hub.assert_gets_the_weights();
    assert_eq!(hub.server.downloads(WEIGHTS), ["all", "bytes=300-"]);
}

#[test]
fn a_busy_server_is_asked_again() {
    let hub =
        Fixture::spoiling(2, |response| *response = Response::new(503).with("retry-after", 0));
    hub.assert_gets_the_weights();
    assert_eq!(hub.server.downloads(WEIGHTS).len(), 3);
}

#[test]
fn damaged_bytes_never_enter_the_cache() {
    let hub = Fixture::spoiling(MAX_ATTEMPTS, |response| response.body[7] ^= 1);
    hub.assert_fails("arrived damaged");
    hub.assert_gets_the_weights();
    assert!(hub.server.downloads(WEIGHTS).iter().all(|range| range == "all"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_named_and_not_retried() {
    let hub = Fixture::new(model());
    let blobs = hub.folder().join("blobs");
    let partial = blobs.join(hash(WEIGHTS, &model()[WEIGHTS])).with_extension("incomplete");
    fs::create_dir_all(blobs).unwrap();
    std::os::unix::fs::symlink("/dev/full", &partial).unwrap();
    assert!(!hub.assert_fails("the disk is full").is_bad_input());
    assert_eq!(hub.server.downloads(WEIGHTS).len(), 1);

    fs::remove_file(partial).unwrap();
    hub.assert_gets_the_weights();
}

#[test]
fn an_index_cannot_name_a_file_outside_its_folder() {
    for name in ["../one.safetensors", "/one.safetensors", "a\\one.safetensors", "config.json", ""]
    {
        let hub =
            Fixture::new(sharded(&serde_json::json!({"weight_map": {"a": name}}).to_string()));
        assert!(hub.assert_fails("no safetensors file beside it").is_bad_input());
        assert_eq!(hub.server.requests().last().unwrap().name(), "model.safetensors.index.json");
    }
    Fixture::new(sharded("{")).assert_fails("model.safetensors.index.json: EOF");
    Fixture::new(sharded(r#"{"weight_map": {}}"#)).assert_fails("names no files");
}

#[test]
fn a_header_cannot_name_a_path() {
    for (header, words) in [("etag", "no valid hash"), ("x-repo-commit", "no valid commit")] {
        let hub = Fixture::answering(move |request| serve(&model(), request).with(header, "../x"));
        hub.assert_fails(words);
        assert_eq!(fs::read_dir(&hub.settings.cache).unwrap().count(), 0);
    }
}

#[test]
fn the_token_follows_redirects_on_the_endpoint_and_no_others() {
    let storage = Server::start(|request| serve(&model(), request));
    let elsewhere = format!("{}/{WEIGHTS}", storage.url);
    let hub = Fixture::answering(move |request| match request.name() {
        WEIGHTS => Response::new(302)
            .with("location", &elsewhere)
            .with("x-repo-commit", COMMIT)
            .with("x-linked-etag", hash(WEIGHTS, &model()[WEIGHTS]))
            .with("x-linked-size", 1000),
        _ if request.path.starts_with("/moved/") => serve(&model(), request),
        name => Response::new(307).with("location", format!("/moved/{name}")),
    });
    hub.assert_gets_the_weights();

    for request in hub.server.requests() {
        assert_eq!(request.headers["authorization"], "Bearer test-token");
    }
    let [download] = &storage.requests()[..] else { panic!("expected one request to storage") };
    assert!(!download.headers.contains_key("authorization"));
}

#[test]
fn redirects_neither_loop_nor_give_up_tls() {
    let hub = Fixture::answering(|request| Response::new(302).with("location", &request.path));
    hub.assert_fails("redirects too often");
    assert_eq!(follow("https://hub.example/a", "http://hub.example/b"), None);
    assert_eq!(
        follow("https://hub.example/a", "//cdn.example/b").unwrap(),
        "https://cdn.example/b"
    );
}

#[test]
fn a_proxy_is_used_if_one_is_set() {
    let proxy = Server::start(|_| Response::new(403));
    let mut hub = Fixture::new(model());
    hub.settings.proxy = Some(ureq::Proxy::new(&proxy.url).unwrap());
    assert!(hub.locate(super::MODEL).is_err());
    assert!(!proxy.requests().is_empty() && hub.server.requests().is_empty());
}
