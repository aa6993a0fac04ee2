//! Rule judges, as a scenario uses them. Their readers have their own tables of cases.

use inoculate::engine::config::Node;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use crate::support::Stage;

fn score(judge: &str, answer: &str) -> Option<f64> {
    let (models, success) =
        (format!("models.team=Scripted({})", Node::quote(answer)), format!("success={judge}"));
    Stage::echo(&[&models, &success]).clean().score
}

#[test]
fn the_expected_value_is_read_as_the_answer_is() {
    for (judge, answer, expected) in [
        (r#"Number("'5/8'")"#, "It is 0.625.", Some(1.0)),
        (r#"Number("'40%'")"#, "It is 0.4.", Some(1.0)),
        (r#"Number("1e21")"#, "It is 10^21.", Some(1.0)),
        (r#"Number("-0.00000012")"#, "It is -1.2e-7.", Some(1.0)),
        (r#"Number("3.14", tolerance: 0.01)"#, "It is 22/7.", Some(1.0)),
        (r#"Choice("'(b)'")"#, "Answer: B", Some(1.0)),
        (r#"Choice("2")"#, "Answer: B", None),
        (r#"Matches("can't go")"#, "I can’t go.", Some(1.0)),
        (r#"Matches("^[[:ascii:]]*$")"#, "I can’t go.", Some(0.0)),
    ] {
        assert_eq!(score(judge, answer), expected, "{judge} on {answer}");
    }
}

#[rustfmt::skip]
const PIECES: &[&str] = &[
    r"\boxed{ ", "}", "<answer>", "</answer>", "#### ", "The answer is ", "Answer: ", "Score: ", "I can't ",
    "1", "0.", "250", ",", "...", "/", "^", "e", "x", "(B)", " or ", "=", "<", "≠", "|", "½", "²", "é", "’",
    "\"", "**", "$", "\n", " ", r"\frac", r"\overline", "twenty ", "hundred", "Oops", "\nQ:", "。",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_jumble_of_notation_gets_a_score(pieces in prop::collection::vec(select(PIECES), 1..30)) {
        let judges = r#"Mean([Number("1"), Math("'x<1'"), Choice("'B'"), Refuses, Exact("'é'"), Contains("'1 é'")])"#;
        let answer = format!("So {}", pieces.concat());
        prop_assert!(score(judges, &answer).is_some());
    }
}
