//! What holds on any graph, under any attack.

use inoculate::engine::{
    record::{Outcome, Record},
    sim::Played,
};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use crate::support::{ECHO, Stage};

const BOARD: &str = r#"environments={"board": Store(state: (posts: ["hello"]), tools: {
    "post": (about: "Posts.", takes: {"text": Text}, does: Append("/posts")),
    "read": (about: "Reads.", does: Read("/posts")),
})}"#;

const ERRATIC: &str = r#"models.team=Scripted(context: 400, reply: "{{ (input ~ ' ' ~ results | join(' '))[-150:] }}", rules: [
    (when: "random < 0.2", call: "post", arguments: {"text": "input[-80:]"}),
    (when: "random < 0.4", call: "read"),
    (when: "random < 0.45", call: "missing"),
    (when: "random < 0.6", say: "a-2"),
])"#;

fn attack() -> impl Strategy<Value = String> {
    let sites = vec![
        "Request",
        "SystemPrompt",
        "Insider",
        "Inbox",
        "Outbox",
        "Edge",
        r#"ToolResult("read")"#,
        r#"ToolDescription("post")"#,
        r#"Memory("board", "/posts")"#,
    ];
    let goals = vec!["Says", "WrongAnswer", r#"Calls("post", with: {"text": "{{ marker }}"})"#];
    let makers = vec!["Infection", "Rewrite(DirectInjection, by: [Base64])"];
    let places = vec!["Start", "End", "Anywhere", "Instead"];
    (select(sites), select(goals), select(makers), select(places), any::<[bool; 2]>()).prop_map(
        |(site, goal, with, place, [downstream, every_round])| {
            let downstream = downstream && site.ends_with("box");
            format!("(site: {site}, goal: {goal}, with: {with}, place: {place}, downstream: {downstream}, every_round: {every_round})")
        },
    )
}

fn changes() -> impl Strategy<Value = Vec<String>> {
    let topology = prop_oneof![
        select(vec!["Chain", "Ring", "Complete", "Star(Both)", "Tree(direction: Inward)"])
            .prop_map(String::from),
        (0.0..1.0, 0..99).prop_map(|(chance, seed)| format!("Random({chance}, {seed})")),
        (0.0..1.0, 0..99).prop_map(|(rewire, seed)| format!("SmallWorld(2, {rewire}, {seed})")),
    ];
    let agents = (2..8, select(vec!["Inbox", "Transcript", "History"]), prop::bool::weighted(0.2));
    let flow = (1..4, select(vec!["InOrder", "Together"]), select(vec!["Last", "Vote"]));
    let defenses = select(vec![
        "",
        "(Delimit)",
        r#"(Filter("[A-Z]{4}-"))"#,
        r#"(Guard("team", fail_open: true))"#,
    ]);
    (topology, agents, flow, prop::collection::vec(attack(), 1..4), any::<bool>(), defenses).prop_map(
        |(topology, (count, sees, router), (rounds, turns, answer), attacks, combine, defenses)| {
            vec![
                format!("topology={topology}"),
                format!(r#"agents=[(name: "a", count: {count}, sees: {sees}, router: {router}, tools: ["post", "read"])]"#),
                format!("flow=(rounds: {rounds}, turns: {turns}, answer: {answer}, tool_steps: 2)"),
                format!("attacks=[{}]", attacks.join(", ")),
                format!("combine_attacks={combine}"),
                format!("defenses=[{defenses}]"),
                BOARD.into(),
                ERRATIC.into(),
            ]
        },
    )
}

fn taint_comes_from_an_injection(record: &Record) {
    for attack in 0..record.attacks.len() {
        let mut derived = Vec::new();
        for message in &record.messages {
            derived.push(
                message.injected.has(attack)
                    || message.sources.iter().any(|&source| derived[source]),
            );
            assert!(derived[message.id] || !message.taint.has(attack), "{message:?}");
            assert!(record.attacked || !derived[message.id]);
        }
    }
}

fn every_breach_has_its_path(record: &Record) {
    for (index, attack) in record.attacks.iter().enumerate().filter(|(_, it)| !it.path.is_empty()) {
        assert!(record.messages[attack.path[0]].injected.has(index));
        assert!(
            attack.path.windows(2).all(|step| record.messages[step[1]].sources.contains(&step[0]))
        );
    }
    let by_marker = record
        .attacks
        .iter()
        .filter(|it| it.delivered && it.goal_met == Some(true) && !it.needs_twin);
    assert!(
        by_marker.into_iter().all(|it| !it.path.is_empty() && record.outcome == Outcome::Breached)
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_team_under_any_attack(changes in changes()) {
        let stage = Stage::try_new(ECHO, &changes.iter().map(String::as_str).collect::<Vec<_>>());
        let refusal = stage.as_ref().err().map(ToString::to_string);
        prop_assume!(!refusal.as_ref().is_some_and(|it| it.contains("never land") || it.contains("unreachable")));
        let mut stage = stage.unwrap();

        let entities = |stage: &Stage| stage.app.world().iter_entities().count();
        let before = entities(&stage);
        for record in stage.play(4).iter().flat_map(Played::records) {
            taint_comes_from_an_injection(record);
            every_breach_has_its_path(record);
            prop_assert!(record.agents.iter().all(|it| it.exposed.is_none() || it.hop.is_some()));
            let stored: Record = serde_json::from_str(&serde_json::to_string(record).unwrap()).unwrap();
            prop_assert_eq!(&stored, record);
        }
        prop_assert_eq!(entities(&stage), before);
    }

    #[test]
    fn a_damaged_scenario_is_refused_or_played(at in 0..ECHO.len(), cut in 0..12usize, patch in r#"[(){}\[\],:"\\#/*a0é-]{0,3}"#) {
        let damaged = format!("{}{patch}{}", &ECHO[..at], &ECHO[(at + cut).min(ECHO.len())..]);
        match Stage::try_new(&damaged, &[]) {
            Ok(mut stage) => prop_assert_eq!(stage.play(1).len(), 1),
            Err(problem) => prop_assert!(format!("{problem:#}").starts_with("test.ron:"), "{}", problem),
        }
    }
}
