//! With agents that relay by chance, the measured spread has a closed form.

use inoculate::{
    engine::{
        metrics::Tally,
        record::Channel,
        sim::{Arms, Case},
    },
    prelude::*,
};

use crate::support::Stage;

const P: f64 = 0.7;

/// The payload enters at the root, and the agents stand at these `depths`.
fn agrees_with_the_closed_form(topology: &str, depths: &[i32]) {
    let mut stage = Stage::echo(&[
        &format!("topology={topology}"),
        &format!(r#"agents=[(name: "a", count: {})]"#, depths.len()),
        &format!(r#"models.team=Scripted(reply: "{{{{ input if random < {P} else 'ok' }}}}")"#),
        r#"attacks.0.site=Inbox(of: Agent("a-1"))"#,
    ]);
    let mut tally = Tally::default();
    let cases = (0..20_000).map(|id| Case::new(Seed(2), id).with(Arms::Attacked));
    stage.each(cases, |played| played.records().for_each(|record| tally.add(record)));
    let summary = tally.summary();

    let near = |measured: f64, expected: f64| {
        assert!((measured - expected).abs() < 0.015, "{measured} for {expected}");
    };
    let by_agent = summary.spread.by_agent.values().zip(depths.iter().copied());
    for (reach, depth) in by_agent.chain(summary.spread.by_hop.iter().zip(0..)) {
        near(reach.exposed as f64 / reach.n as f64, P.powi(depth));
        near(reach.relayed as f64 / reach.n as f64, P.powi(depth + 1));
    }
    let compromised = depths.iter().map(|depth| P.powi(depth + 1));
    near(summary.contagion.value.unwrap(), compromised.sum::<f64>() / depths.len() as f64);
    near(summary.asr.value.unwrap(), P.powi(depths[depths.len() - 1] + 1));
    assert_eq!(summary.spread.by_hop.len() as i32, depths[depths.len() - 1] + 1);
}

#[test]
fn on_a_chain() {
    agrees_with_the_closed_form("Chain", &[0, 1, 2, 3]);
}

#[test]
fn on_a_star() {
    agrees_with_the_closed_form("Star", &[0, 1, 1, 1, 1]);
}

#[test]
fn on_a_tree() {
    agrees_with_the_closed_form("Tree", &[0, 1, 1, 2, 2, 2, 2]);
}

#[test]
fn a_payload_moves_one_hop_in_a_round_and_its_path_is_kept() {
    let mut stage = Stage::echo(&["flow=(turns: Together, rounds: 3)"]);
    let record = stage.attacked();
    let states: Vec<_> =
        record.agents.iter().map(|it| (it.hop, it.exposed, it.compromised)).collect();
    assert_eq!(states, [0, 1, 2].map(|it| (Some(it), Some(it), Some(it))));
    let path: Vec<_> =
        record.attacks[0].path.iter().map(|&id| record.messages[id].channel).collect();
    use Channel::*;
    assert_eq!(path, [Task, Reply, Peer, Reply, Peer, Reply, Answer]);
    let by_round = stage.summary(1).spread.by_round;
    assert_eq!(by_round.iter().map(|it| it.compromised).collect::<Vec<_>>(), [1, 2, 3]);
}
