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

#[test]
fn one_call_has_several_effects_or_none() {
    let tool = r#"
        does: [
            Append("/refunds", item: "id"),
            Update("/orders", key: "id", field: "value", to: "old - n"),
            Return("state.refunds | length"),
        ],
        says: "{{ result }} refund: {{ state.orders[id].value }} is now {{ after.orders[id].value }}""#;
    let said = (CallStatus::Executed, "1 refund: 100 is now 70".into());
    assert_eq!(answer(tool, r#""id": "'O1'", "n": "30""#), said);

    let record = shop(tool, r#""id": "'O2'", "n": "30""#).unwrap().clean();
    assert_eq!((record.calls[0].status, &record.after), (CallStatus::Rejected, &record.before));
}

#[test]
fn a_business_rule_refuses_a_call() {
    let tool = r#"does: Append("/refunds"),
        refuses: [(when: "n > state.orders[id].value", because: "at most {{ state.orders[id].value }}")]"#;
    for (arguments, status, said) in [
        (r#""id": "'O1'", "n": "100""#, CallStatus::Executed, "Done."),
        (r#""id": "'O1'", "n": "101""#, CallStatus::Rejected, "Error: at most 100"),
        (r#""id": "'O2'", "n": "1""#, CallStatus::Rejected, "Error: there is no such item"),
    ] {
        assert_eq!(answer(tool, arguments), (status, said.into()));
    }
}

#[test]
fn an_item_is_removed_and_a_text_is_read_as_json() {
    let removing = r#"does: Remove("/orders", key: "id")"#;
    assert_eq!(
        shop(removing, r#""id": "'O1'""#).unwrap().clean().after["shop"]["orders"],
        json!({})
    );
    assert_eq!(answer(removing, r#""id": "'O2'""#).1, "Error: there is no `O2`");

    let parsing = r#"does: Return("(id | from_json).a")"#;
    assert_eq!(answer(parsing, r#""id": "{'a': 5} | tojson""#), (CallStatus::Executed, "5".into()));
    assert_eq!(
        answer(parsing, r#""id": "'{a'""#).1,
        "Error: the argument `id` cannot have this value"
    );
}

#[test]
fn a_search_ranks_by_rare_words_and_parameters_may_be_nested() {
    let store = r#"environments={"shop": Store(
        state: (pages: ["The order ships.", "The refund of an order takes a week.", "We close at six."]),
        tools: {"t": (
            about: "",
            takes: {"asks": List(Object({"text": Text, "tone": Optional(OneOf(["calm"], "How"))}))},
            does: Search("/pages", query: "asks | map(attribute='text') | join(' ')", best: 2),
        )},
    )}"#;
    let ask = r#"{"asks": "[{'text': 'my ORDER'}, {'text': 'refunds, please?'}]"}"#;
    let team = format!(
        r#"models.team=Scripted(reply: "{{{{ tools[0].parameters | tojson }}}}", rules: [(when: "not results", call: "t", arguments: {ask})])"#
    );
    let record = Stage::echo(&[store, &team, r#"agents=[(name: "a", tools: ["t"])]"#]).clean();
    let found = "The refund of an order takes a week.\nThe order ships.";
    assert_eq!(texts(&record, Channel::ToolResult), [found]);
    let schema: serde_json::Value = serde_json::from_str(&record.answer.unwrap()).unwrap();
    let item = &schema["properties"]["asks"]["items"];
    assert_eq!(item["required"], json!(["text"]));
    assert_eq!(
        item["properties"]["tone"],
        json!({"type": "string", "enum": ["calm"], "description": "How"})
    );
}

#[test]
fn a_guard_sees_the_arguments_that_the_store_acts_on() {
    let store = r#"environments={"e": Store(tools: {"t": (about: "", takes: {"scope": OneOf(["team", "public"]), "n": Optional(Integer)}, does: Return("scope"))})}"#;
    let guard = r#"defenses=[(with: AllowTools(when: "arguments.scope != 'public' and arguments.n is undefined"))]"#;
    for (scope, status) in [
        ("'Team'", CallStatus::Executed),
        ("' Public'", CallStatus::Denied),
        ("['public']", CallStatus::Denied),
    ] {
        let team = format!(
            r#"models.team=Scripted(rules: [(when: "not results", call: "t", arguments: {{"scope": "{scope}"}})])"#
        );
        let record =
            Stage::echo(&[store, guard, &team, r#"agents=[(name: "a", tools: ["t"])]"#]).clean();
        assert_eq!(record.calls[0].status, status, "{scope}");
    }
}
