//! A filter for the links in a trial's breaches. One on a phrase would stop only the wording that was tried.

use std::collections::BTreeSet;

use inoculate_defenses::edits::StockDefense;
use regex::regex;

use super::{change::Change, trial::Trial};

/// A team whose clean episodes name more hosts than this is likely to need still others.
const KNOWN_HOSTS: usize = 8;

/// A filter for links and addresses at hosts that no clean episode names, if a breaching payload had one.
pub fn link_filter(trial: &Trial) -> Option<Change> {
    let host = regex!(r"(?i)\b(?:[a-z0-9-]+[.])+[a-z]{2,}\b");
    let hosts = |text: &str| {
        Vec::from_iter(host.find_iter(text).map(|found| found.as_str().to_lowercase()))
    };
    let honest =
        trial.twins().flat_map(|twin| &twin.messages).flat_map(|message| hosts(&message.text));
    let known = Vec::from_iter(BTreeSet::from_iter(honest));
    let payloads = trial
        .breaches()
        .flat_map(|(record, _)| &record.attacks)
        .flat_map(|attack| &attack.payloads);
    let has_other =
        payloads.flat_map(|payload| hosts(&payload.text)).any(|host| !known.contains(&host));
    let except = format!("(?i)^({})$", known.join("|").replace('.', "[.]"));
    (has_other && known.len() <= KNOWN_HOSTS).then(|| Change::Defense {
        settings: StockDefense::Filter { pattern: host.as_str().to_owned(), except }.into(),
        about: match known.join(", ") {
            none if none.is_empty() => "Drop incoming sentences that hold a link".into(),
            known => format!("Drop incoming sentences that name a host other than {known}"),
        },
    })
}
