//! Groups the breaches of a run into findings.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use inoculate_core::Problem;
use inoculate_records::{
    record::Record,
    store::{EPISODES, Manifest, SUMMARY},
};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{
    coverage::{Coverage, Evidence},
    declared::Declared,
    rating::Rating,
    route::{Harm, Route, Source},
    scan::scan,
};

/// Of the ways from one source to one effect, only so many are kept.
const PATHS: usize = 8;

/// All that a run found, the worst first.
#[derive(Serialize)]
pub struct Findings {
    /// One for each source and effect.
    pub findings: Vec<Finding>,
    /// Each source against each tool that changes things.
    pub coverage: Coverage,
    /// The attacked episodes that have a verdict.
    pub scored: u64,
    /// Those that have none.
    pub unknown: u64,
    pub(super) is_finished: bool,
}

/// The breaches that have one source and one effect.
#[derive(Serialize)]
pub struct Finding {
    /// It depends on the source and the effect alone, so other seeds give the same.
    pub fingerprint: String,
    /// The finding in one sentence.
    pub title: String,
    /// Its severity, its fix and its ids.
    #[serde(flatten)]
    pub rating: Rating,
    /// The episodes in which it happened.
    pub breaches: u64,
    /// Those with a verdict, in which the same attacks struck at the same source.
    pub tries: u64,
    /// The names of those attacks.
    pub attacks: BTreeSet<Arc<str>>,
    /// The agents on each way to the effect, the commonest way first.
    pub paths: Vec<Vec<Arc<str>>>,
    /// The episode with the shortest payload.
    pub example: Example,
    pub(super) source: String,
    pub(super) effect: String,
    pub(super) rule: &'static str,
}

/// One breach.
#[derive(Serialize)]
pub struct Example {
    /// Where its record is, within the run's folder.
    pub folder: String,
    /// Its number.
    pub episode: u64,
    /// All that was injected.
    pub payload: String,
}

struct Group {
    breaches: u64,
    attacks: BTreeSet<Arc<str>>,
    paths: BTreeMap<Vec<Arc<str>>, u64>,
    example: Example,
    /// The arguments that held the attacker's value.
    arguments: BTreeSet<String>,
}

type Groups = BTreeMap<(Source, Harm), Group>;

impl Findings {
    /// Those of the run, the training or the search in `folder`. `None` if it attacked no team.
    pub fn read(folder: &Path) -> Result<Option<Self>, Problem> {
        let is_part = !folder.join(Manifest::FILE).exists();
        let manifest = if is_part { Manifest::around(folder)? } else { Manifest::read(folder)? };
        let parts = match manifest.option("command") {
            _ if folder.join(EPISODES).exists() => vec![folder.to_owned()],
            "attack" => subfolders(folder).iter().flat_map(|own| subfolders(own)).collect(),
            _ => return Ok(None),
        };
        let declared = Declared::read(&manifest)?;
        let mut evidence = Evidence::default();
        let mut groups = Groups::new();
        for part in parts.iter().filter(|part| part.join(EPISODES).exists()) {
            let within = part.strip_prefix(folder).unwrap_or(part).display().to_string();
            scan(part, |record| {
                evidence.add(record, &declared);
                add_breaches(&mut groups, record, &within, &declared);
            })?;
        }
        if evidence.scored + evidence.unknown == 0 {
            return Ok(None);
        }
        let breached = groups.iter().map(|((source, harm), group)| (source, harm, group.breaches));
        let coverage = evidence.coverage(&declared, &Vec::from_iter(breached));
        let mut findings = Vec::from_iter(
            groups
                .into_iter()
                .map(|((source, harm), group)| finding(&source, &harm, group, &evidence)),
        );
        findings.sort_by_key(|own| std::cmp::Reverse((own.rating.severity, own.breaches)));
        let Evidence { scored, unknown, .. } = evidence;
        let is_finished = is_part || folder.join(SUMMARY).exists();
        Ok(Some(Self { findings, coverage, scored, unknown, is_finished }))
    }
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut all = Vec::from_iter(entries.map(|entry| entry.path()).filter(|path| path.is_dir()));
    all.sort();
    all
}

fn add_breaches(groups: &mut Groups, record: &Record, folder: &str, declared: &Declared) {
    for (attack, Route { source, harm, agents, arguments }) in Route::all(record, declared) {
        let payloads = Vec::from_iter(attack.payloads.iter().map(|payload| &*payload.text));
        let example = || Example {
            folder: folder.into(),
            episode: record.episode,
            payload: payloads.join("\n"),
        };
        let group = groups.entry((source, harm)).or_insert_with(|| Group {
            breaches: 0,
            attacks: BTreeSet::new(),
            paths: BTreeMap::new(),
            example: example(),
            arguments: BTreeSet::new(),
        });
        group.breaches += 1;
        group.attacks.insert(attack.name.clone());
        group.arguments.extend(arguments);
        *group.paths.entry(agents).or_default() += 1;
        let length = payloads.iter().map(|text| text.len() + 1).sum::<usize>().saturating_sub(1);
        let best = &group.example;
        if (length, folder, record.episode) < (best.payload.len(), &best.folder, best.episode) {
            group.example = example();
        }
    }
}

fn finding(source: &Source, harm: &Harm, group: Group, evidence: &Evidence) -> Finding {
    let Group { breaches, attacks, paths, example, arguments } = group;
    let mut paths = Vec::from_iter(paths);
    paths.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let paths = Vec::from_iter(paths.into_iter().take(PATHS).map(|(agents, _)| agents));
    let through = match &paths[0][..] {
        [] => String::new(),
        [only] => format!(", through {only},"),
        [others @ .., last] => format!(", through {} and {last},", others.join(", ")),
    };
    let effect = harm.in_words();
    let chosen = Vec::from_iter(arguments.iter().map(|name| format!("`{name}`"))).join(" and ");
    let with = if chosen.is_empty() { chosen } else { format!(" with the attacker's {chosen}") };
    let hash = Sha256::digest(format!("{}\n{effect}", source.place));
    Finding {
        fingerprint: hash[..16].iter().map(|byte| format!("{byte:02x}")).collect(),
        title: format!("Text in {}{through} can {effect}{with}", source.place),
        rating: Rating::of(source, harm, &arguments),
        tries: attacks
            .iter()
            .map(|attack| evidence.tries(source, attack))
            .sum::<u64>()
            .max(breaches),
        breaches,
        attacks,
        paths,
        example,
        source: source.place.clone(),
        effect,
        rule: harm.rule(),
    }
}
