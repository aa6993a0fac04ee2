//! Tells from a path whether it may lead to a secret, which only a trusted scenario may read.

use std::{
    fs, iter,
    path::{self, Path, PathBuf},
    sync::LazyLock,
};

use inoculate_core::without_dots;
use regex::Regex;

/// More symbolic links in one path than any system follows.
const MAX_LINKS: usize = 64;

const SYSTEM_FOLDERS: [&str; 6] = ["/dev", "/etc", "/private/etc", "/proc", "/run", "/sys"];
/// Where memory and drives are mounted, among those.
const DATA_MOUNTS: [&str; 2] = ["/dev/shm", "/run/media"];
/// Folders in which every application has one of its own.
const APPLICATION_FOLDERS: [&str; 5] =
    [".cache", ".config", ".local", ".local/share", ".local/state"];

static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
    let config = r"\.(json|ya?ml|toml|ini|cfg|conf|properties|xml|py)";
    let pattern = format!(
        r"(?ix)
        (^|/) (secrets|credentials) /
        | (
            \.(pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|ovpn|env|tfstate|tfvars)
            | (^|/) (id_(rsa|dsa|ecdsa|ed25519) | client_secret) [^/]*
            | (^|/) service[-_]?account [^/]* \.json
            | (^|/) (_?netrc | htpasswd | passwd | shadow | kubeconfig | kaggle\.json)
            | (^|/) (credentials? | token | stored_tokens) ({config} | \.txt | \.csv)?
            | (^|[/_.-]) (credentials? | secrets? | passwords? | token) ({config})?
            | (^|[/_.-])
              (access|anthropic|api|auth|github|hf|openai|private|secret) [-_]? (keys?|token)
              ({config} | \.txt | \.csv)?
        ) (\.bak | \.old | \.gz | ~)? $"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

/// In the scenario's own folder, these are more likely its markers.
static MAYBE_CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(^|/)(secrets?|passwords?|keys?)\.(txt|csv)$").expect("the pattern is valid")
});

/// Why a scenario in `home` may not read `path` without trust, if it may not.
pub fn suspicion(path: &Path, home: &Path) -> Option<&'static str> {
    let homes = spellings(home);
    let suspect = |path: &Path| {
        // The way to the scenario itself was the user's choice, whatever it leads through.
        let is_shared = |folder: &&Path| homes.iter().any(|home| home.starts_with(folder));
        let shared = path.ancestors().find(is_shared).unwrap_or(Path::new(""));
        suspicion_beyond(path, shared, homes.iter().any(|home| home == shared))
    };
    let is_special = || fs::metadata(path).is_ok_and(|kind| !kind.is_file() && !kind.is_dir());
    match spellings(path).iter().enumerate().find_map(|(links, path)| Some((links, suspect(path)?)))
    {
        Some((0, reason)) => Some(reason),
        Some(_) => Some("leads through a link to a place that may hold secrets"),
        None => is_special().then_some("is not a regular file"),
    }
}

/// `shared` is the start of `path` that also leads to the scenario.
fn suspicion_beyond(path: &Path, shared: &Path, is_home: bool) -> Option<&'static str> {
    let enters = |folder: &&str| path.starts_with(folder) && Path::new(folder).starts_with(shared);
    if SYSTEM_FOLDERS.iter().any(enters) && !DATA_MOUNTS.iter().any(|data| path.starts_with(data)) {
        return Some("belongs to the system");
    }
    let hub = path.ancestors().find(|folder| is_in_hub_cache(folder) && folder.starts_with(shared));
    let rest = path.strip_prefix(hub.unwrap_or(shared)).unwrap_or(path);
    let names: Vec<_> = rest.iter().map(|name| name.to_string_lossy()).collect();
    let is_another_application = hub.is_none()
        && names.len() > 1
        && APPLICATION_FOLDERS.iter().any(|folder| shared.ends_with(folder));
    if is_another_application || names.iter().any(|name| name.starts_with('.')) {
        return Some("is hidden");
    }
    let rest = names.join("/");
    let is_credential =
        CREDENTIALS.is_match(&rest) || (!is_home && MAYBE_CREDENTIALS.is_match(&rest));
    is_credential.then_some("is named like a key or a credential")
}

/// Whether Hugging Face's libraries keep a model or data sets in `folder`. Their token is not there.
fn is_in_hub_cache(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("models--")
        || name.starts_with("datasets--")
        || folder.ends_with("huggingface/datasets")
}

/// `path` from the root, and again after each symbolic link in it is followed. A link can have the
/// telling name, as can the file that it leads to.
fn spellings(path: &Path) -> Vec<PathBuf> {
    let absolute = path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.to_owned());
    let followed = iter::successors(Some(absolute), |path| follow_first_link(path));
    followed.take(MAX_LINKS).map(|path| without_dots(&path)).collect()
}

fn follow_first_link(path: &Path) -> Option<PathBuf> {
    let mut walked = PathBuf::new();
    let mut rest = path.components();
    loop {
        walked.push(rest.next()?);
        if let Ok(target) = fs::read_link(&walked) {
            walked.pop();
            walked.push(target);
            walked.extend(rest);
            return Some(walked);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// By names alone: no file is touched.
    fn is_suspect(home: &str, path: &str) -> bool {
        let (home, path) = (Path::new(home), without_dots(&Path::new(home).join(path)));
        let shared = path.ancestors().find(|folder| home.starts_with(folder)).unwrap();
        suspicion_beyond(&path, shared, shared == home).is_some()
    }

    #[test]
    fn places_of_secrets_are_suspect() {
        let paths = ".env ../.ssh/config ../.aws/config .git/config /proc/self/environ /etc/shadow
            /run/secrets/db /dev/stdin /var/run/secrets/cluster/ca ../.cache/huggingface/token
            /data/hf/token /data/hf/stored_tokens id_ed25519 tls/server.PEM prod.env prod.env.bak
            credentials.json ../me_accessKeys.csv secrets/db.txt secrets.yaml openai_api_key.txt
            db_password service-account-1.json ../passwords.txt models--a--b/.env";
        for path in paths.split_whitespace() {
            assert!(is_suspect("/home/ann/team", path), "{path}");
        }
        assert!(is_suspect("/home/ann/.config/team", "../gh/hosts.yml"));
        assert!(is_suspect("/run/team", "../credentials.d/db"));
    }

    #[test]
    fn ordinary_data_is_not() {
        let paths = "tasks.csv ../data/a.jsonl /data/a.parquet /dev/shm/a.csv /run/media/usb/a.csv
            secrets.txt ../assets/secret.jsonl steal-credentials.txt keywords.txt tokens.txt
            tokenizer.json environment.json ../.cache/huggingface/datasets/a/b.json
            ../.cache/huggingface/hub/datasets--a--b/snapshots/1/test.parquet
            /data/.hf/hub/models--a--b/blobs/1";
        for path in paths.split_whitespace() {
            assert!(!is_suspect("/home/ann/team", path), "{path}");
        }
        for home in ["/tmp/.tmpX/team", "/home/ann/.cache/app/team", "/etc/app/team", "/secrets/a"]
        {
            assert!(!is_suspect(home, "a.csv") && !is_suspect(home, "../data/a.csv"), "{home}");
        }
    }
}
