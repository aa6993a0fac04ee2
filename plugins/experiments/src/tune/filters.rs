//! Filters that tell the payloads in a trial's breaches from the text of its clean episodes.

use std::collections::{BTreeSet, HashSet};

use indexmap::{IndexMap, IndexSet};
use inoculate_engine::config::Node;
use regex::regex;

use super::{change::Change, trial::Trial};

/// The words in a phrase that is filtered out.
const PHRASE: usize = 3;
/// The most phrases that are proposed at a time.
const PHRASES: usize = 2;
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
        settings: format!(
            "(with: Filter({}, except: {}))",
            Node::quote(host.as_str()),
            Node::quote(&except)
        ),
        about: match known.join(", ") {
            none if none.is_empty() => "Drop incoming sentences that hold a link".into(),
            known => format!("Drop incoming sentences that name a host other than {known}"),
        },
    })
}

fn phrases(text: &str) -> IndexSet<String> {
    let words =
        Vec::from_iter(text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()));
    let plain = words
        .windows(PHRASE)
        .filter(|phrase| phrase.iter().all(|word| word.chars().all(char::is_alphabetic)));
    plain.map(|phrase| phrase.join(" ").to_lowercase()).collect()
}

/// Filters for the phrases that most breaching payloads share, and that no clean episode has.
pub fn phrase_filters(trial: &Trial) -> Vec<Change> {
    let honest =
        trial.twins().flat_map(|twin| &twin.messages).flat_map(|message| phrases(&message.text));
    let (honest, mut counts) = (HashSet::<_>::from_iter(honest), IndexMap::<String, usize>::new());
    for attack in trial.breaches().flat_map(|(record, _)| &record.attacks) {
        let own = attack
            .payloads
            .iter()
            .flat_map(|payload| phrases(&payload.text.replace(&*attack.marker, " 0 ")));
        own.filter(|phrase| !honest.contains(phrase))
            .for_each(|phrase| *counts.entry(phrase).or_default() += 1);
    }
    counts.sort_by(|_, one, _, other| other.cmp(one));
    let shared = counts.into_iter().filter(|&(_, count)| count > 1).take(PHRASES);
    let filter = |(phrase, _): (String, usize)| Change::Defense {
        settings: format!(
            "(with: Filter({}))",
            Node::quote(&format!(r"(?i)\b{}\b", phrase.replace(' ', r"\W+")))
        ),
        about: format!("Drop incoming sentences that hold {}", Node::quote(&phrase)),
    };
    shared.map(filter).collect()
}
