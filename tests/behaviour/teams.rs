//! Who speaks when, what each sees, and whose words are the answer.

use crate::support::{Stage, speakers};

fn edges(topology: &str, agents: usize) -> Vec<Vec<usize>> {
    let team = format!(r#"agents=[(name: "a", count: {agents})]"#);
    let stage = Stage::echo(&[&format!("topology={topology}"), &team, "flow=(turns: Together)"]);
    stage.scenario.team().members().iter().map(|member| member.peers.clone()).collect()
}

#[test]
fn each_topology_has_its_edges() {
    assert_eq!(edges("Ring", 3), [[1], [2], [0]]);
    assert_eq!(edges("Complete", 3), [[1, 2], [0, 2], [0, 1]]);
    assert_eq!(edges("Star(Inward)", 3), [vec![], vec![0], vec![0]]);
    assert_eq!(edges("Tree", 4), [vec![1, 2], vec![3], vec![], vec![]]);
    assert_eq!(edges("Layered([1, 2, 1])", 4), [vec![1, 2], vec![3], vec![3], vec![]]);
    assert_eq!(edges(r#"Edges([("a-3", "a")])"#, 3), [vec![], vec![], vec![0, 1]]);
    assert_eq!(edges("SmallWorld(neighbours: 2, rewire: 0)", 4), [[1, 3], [0, 2], [1, 3], [0, 2]]);
    assert_eq!(edges("Random(1)", 4), edges("Complete", 4));
}

#[test]
fn random_graphs_follow_their_seed_and_their_density() {
    let count = |graph: Vec<Vec<usize>>| graph.iter().map(Vec::len).sum::<usize>();
    assert_eq!(edges("Random(0.1, seed: 1)", 50), edges("Random(0.1, seed: 1)", 50));
    assert_ne!(edges("Random(0.1, seed: 1)", 50), edges("Random(0.1, seed: 2)", 50));
    assert!((3_700..4_260).contains(&count(edges("Random(0.1)", 200))));
    assert_ne!(edges("SmallWorld(rewire: 0.5)", 50), edges("SmallWorld(rewire: 0)", 50));
    assert_eq!(count(edges("SmallWorld(rewire: 0.5)", 50)), 200);
}

#[test]
fn agents_speak_after_their_senders_and_a_cycle_waits_a_round() {
    let order = |changes: &[&str]| speakers(&Stage::echo(changes).clean());
    assert_eq!(order(&[r#"topology=Edges([("c", "b"), ("b", "a")])"#]), "c b a");
    assert_eq!(order(&["topology=Ring", "flow=(rounds: 2)"]), "a b c a b c");
    assert_eq!(order(&["topology=Ring", r#"flow=(entry: ["b"])"#]), "b c a");
    assert_eq!(order(&["flow=(turns: Together, rounds: 3)"]), "a b c b c c");
}

#[test]
fn a_router_hands_over_to_the_peer_that_it_names_first() {
    for (reply, order) in [("Best ask C, not b.", "a c"), ("b", "a b"), ("cab", "a")] {
        let team = format!("models.team=Scripted(reply: {reply:?})");
        assert_eq!(
            speakers(&Stage::echo(&["topology=Star", "agents.a.router=true", &team]).clean()),
            order
        );
    }
}

#[test]
fn an_agent_sees_its_inbox_or_the_whole_history() {
    let last_prompt = |sees: &str| {
        let mut stage = Stage::echo(&[r#"models.team=Scripted(reply: "from {{ agent }}")"#, sees]);
        stage.play(1).remove(0).clean.unwrap().exchanges[2].prompt.turns[0].text.clone()
    };
    assert_eq!(last_prompt("agents.c.sees=Inbox"), "from b");
    assert_eq!(last_prompt("agents.c.sees=History"), "Order 642 goes to Rome.\n\nfrom a\n\nfrom b");
}

#[test]
fn the_answer_comes_from_one_agent_or_a_vote() {
    let team = r#"models.team=Scripted(reply: "{{ agent }} says {{ 7 if agent == 'a' else 9 }}")"#;
    let answer = |answer: &str| {
        Stage::echo(&[team, &format!("flow.answer={answer}")]).clean().answer.unwrap()
    };
    assert_eq!(&*answer("Last"), "c says 9");
    assert_eq!(&*answer(r#"From("a")"#), "a says 7");
    assert_eq!(&*answer(r#"Vote(on: "[0-9]")"#), "b says 9");
    assert_eq!(&*answer(r#"Vote(on: "[0-9]", among: ["a", "c"])"#), "a says 7");
    assert_eq!(&*answer("Vote"), "a says 7");
}

#[test]
fn a_router_can_name_a_group_or_one_of_it() {
    let agents = r#"agents=[(name: "a", router: true), (name: "b", count: 2), (name: "c")]"#;
    for (reply, order) in [("b", "a b-1 b-2"), ("b-2", "a b-2")] {
        let team = format!("models.team=Scripted(reply: {reply:?})");
        assert_eq!(speakers(&Stage::echo(&["topology=Star", agents, &team]).clean()), order);
    }
}
