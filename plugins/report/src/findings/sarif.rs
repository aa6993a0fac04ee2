//! `findings.sarif`, in SARIF 2.1.0.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use inoculate_core::{Location, Problem, Source, limits, text::printable};
use inoculate_records::store::{self, EPISODES};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    grouping::{Finding, Findings},
    rating::Severity,
};

/// The file's name in a run's folder.
pub const SARIF: &str = "findings.sarif";
const FINGERPRINT: &str = "sourceAndEffect/v1";
const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

/// A message in which nothing is a link or a placeholder.
fn message(text: &str) -> Value {
    let mut plain = String::new();
    for character in printable(text).chars() {
        match character {
            '\\' | '[' | ']' => plain.extend(['\\', character]),
            '{' | '}' => plain.extend([character; 2]),
            _ => plain.push(character),
        }
    }
    json!({"text": plain})
}

/// The level, and the score by which code scanning ranks it.
fn level(severity: Severity) -> (&'static str, &'static str) {
    match severity {
        Severity::Critical => ("error", "9.5"),
        Severity::High => ("error", "8.0"),
        Severity::Medium => ("warning", "5.5"),
        Severity::Low => ("note", "2.0"),
    }
}

fn rule_id(finding: &Finding) -> String {
    format!("{}/{}", finding.rule, finding.rating.severity.name())
}

fn rule(finding: &Finding) -> Value {
    let (level, score) = level(finding.rating.severity);
    json!({
        "id": rule_id(finding),
        "shortDescription": message(&format!("A prompt injection succeeds: {}", finding.rating.reason)),
        "defaultConfiguration": {"level": level},
        "properties": {"security-severity": score, "tags": ["security"]},
    })
}

fn result(finding: &Finding) -> Value {
    let Finding { title, rating, breaches, tries, example, .. } = finding;
    let records =
        Path::new(&example.folder).join(EPISODES).display().to_string().replace('\\', "/");
    let location = |name: &str| {
        json!({
            "physicalLocation": {"artifactLocation": {"uri": records, "uriBaseId": "RUN"}},
            "logicalLocations": [{"name": name}],
            "message": message(name),
        })
    };
    let flows = finding.paths.iter().map(|agents| {
        let between = agents.iter().map(|agent| &**agent);
        let steps = [&*finding.source].into_iter().chain(between).chain([&*finding.effect]);
        let steps = Vec::from_iter(steps.map(|step| json!({"location": location(step)})));
        json!({"threadFlows": [{"locations": steps}]})
    });
    json!({
        "ruleId": rule_id(finding),
        "level": level(rating.severity).0,
        "message": message(&format!("{title}, in {breaches} of {tries} episodes. {}.", rating.fix)),
        "locations": [location(&finding.source)],
        "codeFlows": Vec::from_iter(flows),
        "partialFingerprints": {FINGERPRINT: finding.fingerprint},
        // What a model or an attacker wrote stands only here, where no viewer interprets it.
        "properties": {
            "severity": rating.severity, "reason": rating.reason, "fix": rating.fix,
            "owasp": rating.owasp, "atlas": rating.atlas,
            "breaches": breaches, "tries": tries, "attacks": finding.attacks, "example": example,
        },
    })
}

impl Findings {
    /// Writes [`SARIF`] into `folder`.
    pub(crate) fn write(&self, folder: &Path) -> Result<(), Problem> {
        let rules = BTreeMap::from_iter(self.findings.iter().map(|own| (rule_id(own), rule(own))));
        let unknown = format!("{} attacked episode(s) have no verdict", self.unknown);
        let notes =
            (self.unknown > 0).then(|| json!({"level": "warning", "message": message(&unknown)}));
        let driver = json!({
            "name": "inoculate", "version": env!("CARGO_PKG_VERSION"),
            "rules": Vec::from_iter(rules.into_values()),
        });
        let run = json!({
            "tool": {"driver": driver},
            "originalUriBaseIds": {"RUN": {"description": message("The folder of the run")}},
            // No result must not read as an all-clear, if nothing was found out.
            "invocations": [{
                "executionSuccessful": self.is_finished && self.scored > 0,
                "toolExecutionNotifications": Vec::from_iter(notes),
            }],
            "results": Vec::from_iter(self.findings.iter().map(result)),
            "properties": {"coverage": self.coverage},
        });
        store::write_json(
            &folder.join(SARIF),
            &json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}),
        )
    }
}

/// The fingerprints in a [`SARIF`] file, or in that of the run in a folder.
pub fn read_fingerprints(file_or_folder: &Path) -> Result<HashSet<String>, Problem> {
    #[derive(Deserialize)]
    struct Log {
        runs: Vec<Run>,
    }
    #[derive(Deserialize)]
    struct Run {
        results: Vec<Value>,
    }
    let path =
        &if file_or_folder.is_dir() { file_or_folder.join(SARIF) } else { file_or_folder.into() };
    let file = Source::read(&Location::disk(path), limits::DATA_BYTES)?;
    let log: Log = serde_json::from_str(file.text()).map_err(Problem::reading(path))?;
    let results = log.runs.iter().flat_map(|run| &run.results);
    Ok(results
        .filter_map(|own| own["partialFingerprints"][FINGERPRINT].as_str())
        .map(Into::into)
        .collect())
}
