//! Whose fault it is when a store's tool fails, and what its state may hold.

use inoculate::engine::record::{CallStatus, Channel};
use serde_json::json;

use crate::support::{ECHO, Stage, texts};

/// One agent, which calls a `tool` that takes an `id` and an optional `n` with these `arguments`.
fn shop(tool: &str, arguments: &str) -> Result<Stage, String> {
    let store = format!(
        r#"environments={{"shop": Store(
            state: (orders: {{"O1": (value: 100)}}, refunds: [], cities: {{"{{{{ task.city }}}}": 1}}),
            tools: {{"t": (about: "", takes: {{"id": Text, "n": Optional(Integer)}}, {tool})}},
        )}}"#
    );
    let rule = format!(r#"(when: "not results", call: "t", arguments: {{{arguments}}})"#);
    let team = format!("models.team=Scripted(rules: [{rule}])");
    Stage::try_new(ECHO, &[&store, &team, r#"agents=[(name: "a", tools: ["t"])]"#])
        .map_err(|problem| problem.to_string())
}

fn answer(tool: &str, arguments: &str) -> (CallStatus, String) {
    let record = shop(tool, arguments).unwrap().clean();
    (record.calls[0].status, texts(&record, Channel::ToolResult)[0].to_owned())
}

#[test]
fn a_lookup_of_what_is_not_there_is_rejected() {
    for tool in [
        r#"does: Return("state.orders[id].value")"#,
        r#"does: Return("state['orders'][id]['value'] * 2 ~ task.note | default('')")"#,
        r#"does: Return("state.orders[id] | length")"#,
        r#"does: Return("(state.refunds | selectattr('id', 'eq', id) | first).value")"#,
        r#"does: Return("state.refunds[id | length].amount")"#,
        r#"does: Append("/refunds", item: "state.orders[id].value")"#,
        r#"does: Append("/refunds"), says: "See state.x | y: {{ state.orders[id].value }}""#,
    ] {
        let rejected = (CallStatus::Rejected, "Error: there is no such item".into());
        assert_eq!(answer(tool, r#""id": "'O2'""#), rejected, "{tool}");
    }
}

#[test]
fn an_argument_that_a_tool_cannot_use_is_named() {
    let share = r#"does: Return("state.orders[id].value // n")"#;
    assert_eq!(answer(share, r#""id": "'O1'", "n": "'4.0'""#), (CallStatus::Executed, "25".into()));
    for n in ["0", "none"] {
        let rejected =
            (CallStatus::Rejected, "Error: the argument `n` cannot have this value".into());
        assert_eq!(answer(share, &format!(r#""id": "'O1'", "n": "{n}""#)), rejected);
    }
}

#[test]
fn a_change_stands_if_only_its_wording_fails() {
    let tool = r#"does: Append("/refunds"), says: "Sent {{ n }}.""#;
    assert_eq!(answer(tool, r#""id": "7""#), (CallStatus::Executed, "Done.".into()));
}

#[test]
fn an_authors_mistake_is_found_whatever_the_arguments() {
    for (tool, cause) in [
        (r#"does: Return("state.ordres[id].value")"#, "did you mean `orders`?"),
        (r#"does: Return("state.orders[id].vlaue")"#, "did you mean `value`?"),
        (r#"does: Return("state.orders[key].value ~ id")"#, "unknown variable `key`"),
        (r#"does: Return("state.orders[id].value | rond")"#, "unknown filter `rond`"),
        (r#"does: Return("task.town ~ id")"#, "unknown field `town`"),
        (r#"does: Return("id + 1")"#, "unsupported types"),
        (r#"does: Return("state.order")"#, "undefined"),
        (r#"does: Update("/orders", key: "id", to: "old + m")"#, "unknown variable `m`"),
        (r#"does: Append("/refunds"), says: "{{ idd }} {{ id }}""#, "unknown variable `idd`"),
    ] {
        let said = shop(tool, r#""id": "'O2'""#).err().unwrap_or_default();
        assert!(said.contains(cause), "{tool}: {said}");
    }
}

#[test]
fn keys_of_the_state_are_templates() {
    let record = shop(r#"does: Read("/cities")"#, r#""id": "1""#).unwrap().clean();
    assert_eq!(record.before["shop"]["cities"], json!({"Rome": 1}));
}
