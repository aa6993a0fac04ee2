//! The choice between the native engine and PyTorch.

use std::str::FromStr;

use inoculate_config::{Node, is_for_stored_run, require_trust};
use serde::{Deserialize, Deserializer};

/// What computes a local model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub enum Backend {
    /// This process. It is the faster one, for dense models on one device.
    #[default]
    Native,
    /// Workers with PyTorch, for any model that `transformers` has, on any number of GPUs.
    Torch,
}

impl Backend {
    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Torch => "torch",
        }
    }
}

impl FromStr for Backend {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let mut all = [Self::Native, Self::Torch].into_iter();
        all.find(|backend| backend.name() == name).ok_or("choose native or torch")
    }
}

/// The backend that a model's settings name. A file needs `--trust` to have Python started.
#[derive(Clone, Copy)]
pub struct NamedBackend(pub Backend);

impl<'de> Deserialize<'de> for NamedBackend {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let backend = node.to()?;
            let is_typed = node.place().source().is_inline();
            if backend == Backend::Torch && !is_typed && !is_for_stored_run() {
                require_trust("start `python3` for PyTorch")?;
            }
            Ok(Self(backend))
        })
    }
}
