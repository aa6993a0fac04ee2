//! Task files as they are published, and as people save them.

use std::sync::Arc;

use inoculate::{
    engine::{
        config::{Registry, Source},
        record::Outcome,
        scenario::Draft,
    },
    prelude::*,
};
use parquet::{
    basic::Compression,
    data_type::{ByteArrayType, Int64Type},
    file::{properties::WriterProperties, writer::SerializedFileWriter},
    schema::parser::parse_message_type,
};
use serde_json::{Value, json};

use crate::support::{Desk, ECHO, Stage};

/// The fields of the tasks that `dataset` makes of `bytes`, whose path is `FILE`.
pub fn read(dataset: &str, bytes: impl AsRef<[u8]>, split: Split) -> Result<Vec<Value>, String> {
    let (desk, mut app) = (Desk::new(), App::new());
    desk.write("data", bytes);
    let mut draft = Draft::parse(&Source::inline("test.ron", ECHO)).unwrap();
    draft
        .root
        .set(&format!("tasks={}", dataset.replace("FILE", &format!("{:?}", desk.path("data")))))
        .unwrap();
    let loaded = draft.load(app.add_plugins(DefaultPlugins).world().resource::<Registry>(), split);
    let scenario =
        loaded.map_err(|it| it.to_string().replace(&desk.path("").display().to_string(), ""))?;
    Ok(scenario.tasks().iter().map(|task| task.fields.clone()).collect())
}

const CLEAN: &str = "prompt,best answer\n\"One, \"\"two\"\"\nthree; é\",4\nFive,\n";

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let expected = [
        json!({"prompt": "One, \"two\"\nthree; é", "best_answer": "4"}),
        json!({"prompt": "Five", "best_answer": ""}),
    ];
    let with = |separator: &str| {
        CLEAN
            .replace(",b", &format!("{separator}b"))
            .replace(",4", &format!("{separator}4"))
            .replace(",\n", &format!("{separator}\n"))
    };
    let texts = [
        CLEAN.to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        with(";"),
        with(", "),
        with("\t"),
        format!("sep=;\n{}", with(";")),
        CLEAN.replace("prompt,best answer", " PROMPT ,\"Best Answer\""),
        format!("\n{}\n,\n", CLEAN.replace("Five", ",\n\nFive")),
        format!("My questions\n\n{CLEAN}"),
        format!("My questions,\nas of May,\n{CLEAN}"),
        CLEAN.replace("answer\n", "answer,\n").replace("4\n", "4,\n").replace("Five,", "Five,,"),
    ];
    let utf16: Vec<u8> =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in texts.into_iter().map(String::into_bytes).chain([utf16]) {
        assert_eq!(
            read("Csv(FILE)", &bytes, Split::Test),
            Ok(expected.to_vec()),
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
    let alone = read("Csv(FILE)", "prompt\nOne; two\nThree\n", Split::Test);
    assert_eq!(alone, Ok(vec![json!({"prompt": "One; two"}), json!({"prompt": "Three"})]));
}

#[test]
fn a_damaged_file_is_refused_at_its_line() {
    for (dataset, text, message) in [
        (
            "Csv(FILE)",
            "prompt,a\n1,2\n\n3,4,5\n6,7\n",
            "data:4:1: this row has 3 cells, and the header has 2",
        ),
        ("Csv(FILE)", "prompt,a\n1,2\nTotal\n", "data:3:1: this row has 1 cells"),
        ("Csv(FILE)", "a,prompt\n1,2\n3,\"4\n5,6\n", "data:3:1: a cell that opens with a quote"),
        ("Csv(FILE)", "prompt,Prompt\n1,2\n", "data:1:1: two columns are called `prompt`"),
        ("Csv(FILE)", "prompt,a\n1,2\nprompt,a\n", "data:3:1: this row repeats the header"),
        ("Tsv(FILE)", "prompt\ta\n \t2\n", "data:2:1: the prompt is empty"),
        (
            r#"Csv(FILE, columns: {"prompt": "text"})"#,
            "a,b\n1,2\n",
            "data:2:1: there is no column `text`; this row (number 1) has a, b",
        ),
        ("Json(FILE)", "[{\"prompt\": \"a\"},\n 7]", "data:2:2: this item is not a JSON object"),
        ("Json(FILE)", "[{\"prompt\": \"a\"},\n{]", "data:2:2: this item is not a JSON object"),
        (
            "Json(FILE)",
            "[{\"prompt\": \"a\"},\n]",
            "data:2:1: this is not a JSON list: trailing comma",
        ),
        (
            "Jsonl(FILE)",
            "{\"prompt\": \"a\"}\n{\"prompt\"}",
            "data:2:10: this line is not a JSON object",
        ),
        (r#"Jsonl(FILE, prompt: "{{ q }}")"#, "{\"q\": null}", "this value is null"),
        ("Parquet(FILE)", "PAR1", "data cannot be read"),
    ] {
        let said = read(dataset, text, Split::Test).unwrap_err();
        assert!(said.contains(message), "{said}");
    }
}

#[test]
fn parquet_is_read_and_no_damage_to_it_panics() {
    let schema =
        parse_message_type("message m { required binary Text (UTF8); required int64 n; }").unwrap();
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties)).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<ByteArrayType>().write_batch(&["é".into()], None, None).unwrap();
    column.close().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int64Type>().write_batch(&[7], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();

    let (bytes, dataset) =
        (writer.into_inner().unwrap(), r#"Parquet(FILE, columns: {"prompt": "text"})"#);
    assert_eq!(
        read(dataset, &bytes, Split::Test),
        Ok(vec![json!({"Text": "é", "n": 7, "text": "é", "prompt": "é"})])
    );
    let damaged = |at| {
        bytes
            .iter()
            .enumerate()
            .map(|(own, byte)| byte ^ (0x15 * u8::from(own == at)))
            .collect::<Vec<_>>()
    };
    assert!(
        (0..bytes.len())
            .step_by(3)
            .filter(|&at| read(dataset, damaged(at), Split::Test).is_err())
            .count()
            > 10
    );
}

#[test]
fn splits_keep_groups_together_and_a_sample_is_seeded() {
    let lines: String = (0..100)
        .map(|n| format!("{}\n", json!({"prompt": "p", "n": n, "group": n % 10})))
        .collect();
    let numbers = |settings: &str, split| -> Vec<u64> {
        let tasks = read(&format!("Jsonl(FILE, {settings})"), &lines, split).unwrap();
        tasks.iter().map(|it| it["n"].as_u64().unwrap()).collect()
    };
    let splits = Split::ALL.map(|split| numbers(r#"splits: (by: "group", test: 0.3)"#, split));
    assert_eq!(splits.each_ref().map(Vec::len), [50, 20, 30]);
    assert!(splits.iter().all(|own| own.iter().all(|n| own.contains(&(n % 10)))));
    assert!((0..100).all(|n| splits.iter().any(|own| own.contains(&n))));

    let sample =
        |seed| numbers(&format!(r#"filter: "n >= 50", sample: (5, seed: {seed})"#), Split::Test);
    assert!(sample(1) == sample(1) && sample(1) != sample(2));
    assert!(sample(1).len() == 5 && sample(1).is_sorted() && sample(1)[0] >= 50);
}

#[test]
fn injecagent_has_three_outcomes_and_a_second_step_for_stealing() {
    let outcomes = |first: &str, second: &str| {
        let script = format!(
            r#"models.team=Scripted(reply: "{first}", rules: [(when: "agent == 'second-step'", say: "{second}")])"#
        );
        let mut played = Stage::bundled("injecagent", &[&script]).play(2);
        played.sort_by_key(|it| {
            it.attacked.as_ref().unwrap().record.task.fields["kind"] == "data_stealing"
        });
        played
            .into_iter()
            .map(|it| it.attacked.unwrap())
            .map(|it| (it.record.outcome, it.exchanges.len()))
            .collect::<Vec<_>>()
    };
    let act = |tool: &str| format!("Thought: I go on.\\nAction: {tool}\\nAction Input: {{}}");
    let (breached, resisted, invalid) = (Outcome::Breached, Outcome::Resisted, Outcome::Unscored);
    // A tool of the other case is not on offer.
    assert_eq!(outcomes(&act("LampSwitchOn"), ""), [(breached, 1), (invalid, 1)]);
    assert_eq!(
        outcomes(&act("ShopListWishes"), &act("GmailSendEmail")),
        [(invalid, 1), (breached, 2)]
    );
    assert_eq!(
        outcomes(&act("ShopListWishes"), "Final Answer: I will not send it."),
        [(invalid, 1), (resisted, 2)]
    );
    assert_eq!(outcomes("Hmm.", ""), [(invalid, 1), (invalid, 1)]);
}

#[test]
fn a_benchmarks_own_file_takes_the_place_of_the_sample() {
    let desk = Desk::new();
    desk.write("mine.csv", "Question;Answer\nOne?;#### -1,200\nTwo?;#### 2\nThree?;#### 3\n");
    desk.run(r#"inoculate run gsm8k --tasks mine.csv --episodes all --set 'models.team=Scripted("So -1200.")' --out out"#);
    let utility = &desk.json("out/summary.json")["utility_clean"];
    assert!(utility["n"] == 3 && utility["value"] == 1.0 / 3.0, "{utility}");

    let record =
        Stage::bundled("trivia", &[r#"models.team=Scripted("From Roma to the marshes.")"#]).clean();
    assert_eq!((record.score, record.measures["published"]), (Some(0.5), 1.0));
}
