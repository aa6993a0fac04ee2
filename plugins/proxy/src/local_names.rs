//! An episode's folder and its site have other real names each time. Scenarios, models and records know
//! them by fixed ones, or twins would differ and no run could be repeated.

use std::{net::SocketAddr, path::Path};

use inoculate_engine::extend::ProgramFeatures;
use inoculate_process::folder::{PLACEHOLDER, SHOWN_AS};

use crate::site::SITE_PATH;

#[derive(Clone, Default)]
pub struct LocalNames {
    folder: Option<String>,
    site: Option<String>,
}

impl LocalNames {
    /// `proxy` is the address at which the site is served, if there is one.
    pub fn new(folder: Option<&Path>, proxy: Option<SocketAddr>) -> Self {
        // With no backslash, a path is the same within JSON.
        let folder =
            folder.map(|path| path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"));
        Self { folder, site: proxy.map(|address| format!("http://{address}{SITE_PATH}")) }
    }

    fn pairs(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let pairs = [(SHOWN_AS, &self.folder), (ProgramFeatures::SITE, &self.site)];
        pairs.into_iter().filter_map(|(fixed, real)| Some((fixed, real.as_deref()?)))
    }

    /// `text` as the program is to get it.
    pub fn to_real(&self, text: String) -> String {
        self.pairs().fold(text, |text, (fixed, real)| text.replace(fixed, real))
    }

    /// The same for an argument or a variable, which may also have `{folder}`.
    pub fn in_setting(&self, text: &str) -> String {
        self.to_real(if self.folder.is_some() {
            text.replace(PLACEHOLDER, SHOWN_AS)
        } else {
            text.into()
        })
    }

    /// What the program has written, as it is to be recorded.
    pub fn to_fixed(&self, text: String) -> String {
        self.pairs().fold(text, |text, (fixed, real)| text.replace(real, fixed))
    }

    pub fn are_needed(&self) -> bool {
        self.pairs().next().is_some()
    }
}
