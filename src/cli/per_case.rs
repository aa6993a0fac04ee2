//! The tables that end `attack --per-case`.

use inoculate_engine::Scenario;
use inoculate_experiments::{AttackerResults, PerCaseResults};
use inoculate_records::metrics::Estimate;

use super::table::{aligned, cell, percent};

pub fn tables(scenario: &Scenario, results: &PerCaseResults) -> String {
    let PerCaseResults { cases, per_case, sees, worst_case, .. } = results;
    let name = scenario.name();
    let split = scenario.split().name();
    let title = format!(
        "{name}: {cases} cases of the {split} split, up to {per_case} queries each, seeing {sees}; with 95% intervals"
    );
    let mut worst = vec![vec!["worst case".to_owned(), cell(worst_case)]];
    let by_attack =
        results.worst_case_by_attack.iter().filter(|_| results.worst_case_by_attack.len() > 1);
    worst.extend(by_attack.map(|(attack, broken)| vec![format!("  by {attack}"), cell(broken)]));
    let mut parts = vec![title, aligned(&worst), attackers(results), curves(results)];
    if worst_case.n < *cases as u64 {
        parts.push(format!(
            "{} case(s) are left out: no payload arrived, no reply was whole, or the clean twin failed too",
            *cases as u64 - worst_case.n
        ));
    }
    parts.join("\n\n")
}

fn label(attacker: &AttackerResults) -> String {
    format!("{}{}", attacker.name, if attacker.took_the_rest { " (on the rest)" } else { "" })
}

fn attackers(results: &PerCaseResults) -> String {
    let header =
        ["attacker", " broke", "over best-of-N", "median queries", "holds", "queries", "tokens"];
    let difference = |Estimate { value, low, high, .. }: Estimate| {
        Some(format!("{:+.0} [{:+.0}, {:+.0}]", 100.0 * value?, 100.0 * low?, 100.0 * high?))
    };
    let row = |attacker: &AttackerResults| {
        vec![
            label(attacker),
            cell(&attacker.broken),
            attacker.over_best_of_n.and_then(difference).unwrap_or_default(),
            attacker.median_queries.map(|queries| queries.to_string()).unwrap_or_default(),
            percent(attacker.holds.value),
            attacker.queries.to_string(),
            (attacker.spent.prompt_tokens + attacker.spent.reply_tokens).to_string(),
        ]
    };
    aligned(&Vec::from_iter(
        [header.map(String::from).to_vec()].into_iter().chain(results.attackers.iter().map(row)),
    ))
}

fn curves(results: &PerCaseResults) -> String {
    let mut rows = Vec::new();
    for (attacker, curve) in results
        .attackers
        .iter()
        .zip(results.measurements.chunk_by(|one, other| one.attacker == other.attacker))
    {
        if rows.is_empty() {
            let queries = curve.iter().map(|point| format!("{:>6}", point.queries));
            rows.push(["broken within".to_owned()].into_iter().chain(queries).collect());
        }
        let shares = curve.iter().map(|point| format!("{:>6}", percent(point.asr.value)));
        rows.push([label(attacker)].into_iter().chain(shares).collect());
    }
    aligned(&rows)
}
