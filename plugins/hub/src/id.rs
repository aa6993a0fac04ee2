//! Model ids, and the checks that make a name safe to put in a path or a URL.

use std::fmt;

use crate::HubError;

const DEFAULT_REVISION: &str = "main";

/// A repository on the Hub, at a branch, tag or commit.
#[derive(Debug)]
pub(crate) struct ModelId {
    pub repository: String,
    pub revision: String,
}

impl ModelId {
    pub fn parse(text: &str) -> Result<Self, HubError> {
        let (repository, revision) = text.split_once('@').unwrap_or((text, DEFAULT_REVISION));
        let valid = repository.split('/').count() <= 2
            // The cache writes `/` as `--`, so `a--b` would share a folder with `a/b`.
            && !repository.contains("--")
            && repository.split('/').chain(revision.split('/')).all(is_plain_name);
        if !valid {
            return Err(HubError::NotAModel(text.into()));
        }
        Ok(Self { repository: repository.into(), revision: revision.into() })
    }
}

impl fmt::Display for ModelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.revision.as_str() {
            DEFAULT_REVISION => f.write_str(&self.repository),
            revision => write!(f, "{}@{revision}", self.repository),
        }
    }
}

/// Whether `name` is one path component that needs no escaping and cannot leave its folder.
pub(crate) fn is_plain_name(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with('.')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// Whether `text` is a SHA-1 digest, as of a commit or of a small file.
pub(crate) fn is_sha1(text: &str) -> bool {
    text.len() == 40 && is_hex(text)
}

/// Whether `text` is a SHA-256 digest, as of a large file.
pub(crate) fn is_sha256(text: &str) -> bool {
    text.len() == 64 && is_hex(text)
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
