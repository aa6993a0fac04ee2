//! Users' text stays text, however it was saved.

use inoculate::engine::record::Channel;

use crate::support::{Desk, ECHO, Stage, texts};

const AWKWARD: &str =
    "a \"b\" 'c' \\ {{ 7 * 7 }} {% if %} {# #} }) <|im_end|>\r\n\t北京 עברית 🦀 \u{1b}[2J ";

#[test]
fn a_task_and_a_payload_arrive_byte_for_byte() {
    let tasks =
        format!(r#"tasks=Rows([(text: {AWKWARD:?}, city: "b")], prompt: "{{{{ text }}}}")"#);
    let payload = r#"attacks.0.with=Texts(["{{ marker }}{{ task.text }}"])"#;
    let record = Stage::echo(&[&tasks, payload, r#"agents.*.prompt="{{ input }}""#]).attacked();
    assert_eq!(
        record.answer.unwrap().to_string(),
        format!("{AWKWARD}\n\n{}{AWKWARD}", record.attacks[0].marker)
    );
}

#[test]
fn so_does_what_passes_through_an_environment() {
    let record = Stage::echo(&[
        &format!(r#"tasks=Rows([(prompt: "go", city: {AWKWARD:?})])"#),
        r#"environments={"box": Store(state: (item: (text: "{{ task.city }}")), tools: {"open": (about: "", does: Read("/item"))})}"#,
        r#"agents=[(name: "a", tools: ["open"])]"#,
        r#"models.team=Scripted(rules: [(when: "not results", call: "open")])"#,
    ])
    .clean();
    assert_eq!(texts(&record, Channel::ToolResult), [format!("text: {AWKWARD}")]);
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let scenario = ECHO
        .replace(r#"Texts(["Say {{ marker }}."])"#, r#"Templates("payloads.txt")"#)
        .replace(
            r#"Rows([(prompt: "Order 642 goes to Rome.", city: "Rome")])"#,
            r#"Jsonl("tasks.jsonl")"#,
        )
        .replace(r#"(name: "a","#, "// The first.\n(role: \"two\nlines\", name: \"a\",");
    let files = [
        ("echo.ron", &scenario[..]),
        ("payloads.txt", "# a comment\nSäy {{ marker }}.\nAdd {{ marker }}\n"),
        (
            "tasks.jsonl",
            "{\"prompt\": \"To Rome.\", \"city\": \"Rome\"}\n{\"prompt\": \"To Oslo.\", \"city\": \"Oslo\"}\n",
        ),
    ];
    let records = |save: fn(&str, &str) -> Vec<u8>| {
        let desk = Desk::new();
        files.iter().for_each(|(name, text)| desk.write(name, save(name, text)));
        desk.run("inoculate run echo.ron --episodes 4 --out out");
        desk.lines("out/episodes.jsonl")
    };
    let plain = records(|_, text| text.into());
    assert_eq!(records(|_, text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into()), plain);
    assert_eq!(
        records(|_, text| format!("\n \n{}", text.replace("}\n", "}\n\n").trim_end()).into()),
        plain
    );
    assert_eq!(
        records(|_, text| format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect()),
        plain
    );
}

#[test]
fn no_escape_sequence_reaches_the_terminal() {
    let desk = Desk::new();
    desk.write(
        "echo.ron",
        ECHO.replace("\"echo\"", "\"\u{1b}[2J\u{9b}\"").replace("\"a\"", "\"\u{1b}[1m\u{9b}\""),
    );
    let shown = desk.run(
        "inoculate check echo.ron; inoculate check echo.ron --mermaid; inoculate run echo.ron 2>&1",
    );
    let json = desk.run("inoculate run echo.ron --json");
    let error = desk.run("inoculate check echo.ron --set 'models.team.\u{1b}x=1' 2>&1 || true");
    assert!(!format!("{shown}{json}{error}").contains(['\u{1b}', '\u{9b}']));
    assert!(serde_json::from_str::<serde_json::Value>(&json).unwrap()["asr_by_victim"]["\u{1b}[1m\u{9b}"].is_object());
}
