//! The forms that ordinary files of tasks, payloads and markers come in.

use std::{io::Write, sync::Arc};

use arrow_array::{types::Float32Type, *};
use flate2::{Compression, write::GzEncoder};
use inoculate::prelude::*;
use parquet::arrow::ArrowWriter;
use serde_json::{Value, json};

use crate::{
    datasets::read,
    support::{Desk, ECHO, Stage},
};

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(bytes.as_ref()).unwrap();
    packer.finish().unwrap()
}

fn prompts(dataset: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<Value>, String> {
    Ok(read(dataset, bytes, Split::Test)?.iter().map(|row| row["prompt"].clone()).collect())
}

#[test]
fn the_header_and_the_separator_are_found() {
    for text in [
        "prompt\nOne, two\nThree; four\n",
        "Prompt\n\"One, two\"\nThree; four\n",
        "My questions\n\nprompt\nOne, two\nThree; four\n",
        "prompt,,\n\"One, two\",,\nThree; four,,\n",
        "prompt;\nOne, two;\n\"Three; four\";\n",
        "Quiz,,,,\nprompt,n,,,\n\"One, two\",1,,,\nThree; four,2,,,\n",
        "Prompt\nn,prompt\n1,\"One, two\"\n2,Three; four\n",
        "Made by,Ann,\nOn,Monday,\nn,prompt,kind\n1,\"One, two\",prompt\n2, Three; four ,x\n",
        "n, prompt\n1, \"One, two\"\n2, Three; four\n",
        ",prompt\n0,\"One, two\"\n1,Three; four\n",
    ] {
        for dataset in ["Csv(FILE)", "Tsv(FILE)"] {
            let expected = Ok(vec![json!("One, two"), json!("Three; four")]);
            assert_eq!(prompts(dataset, text), expected, "{dataset}: {text}");
        }
    }
    let by_template = read(r#"Csv(FILE, prompt: "{{ task.q }}")"#, "Quiz\nQ\na, b\n", Split::Test);
    assert_eq!(by_template, Ok(vec![json!({"q": "a, b"})]));
}

#[test]
fn json_reads_the_same_however_it_was_written() {
    let expected = [json!({"prompt": "a", "n": null}), json!({"prompt": "b", "n": u64::MAX})];
    let (a, b) = (r#"{"prompt": "a", "n": NaN}"#, expected[1].to_string());
    let columns = json!({"prompt": {"4": "a", "2": "b"}, "n": {"4": null, "2": u64::MAX}});
    for bytes in [
        format!("{a}\n{b}\n").into_bytes(),
        format!("[{},\n{b}]", a.replace("NaN", "-Infinity")).into_bytes(),
        format!("{:#}\n{:#}\n", expected[0], expected[1]).into_bytes(),
        columns.to_string().into_bytes(),
        [gzip(format!("{a}\n")), gzip(&b)].concat(),
    ] {
        assert_eq!(read("Jsonl(FILE)", bytes, Split::Test), Ok(expected.to_vec()));
    }
}

#[test]
fn a_refusal_names_the_cause() {
    let (deep, packed) = (format!("{{\"a\": {}", "[".repeat(100_000)), gzip("prompt\na\n"));
    for (dataset, bytes, cause) in [
        ("Csv(FILE)", &b"prompt,n\na,1\nTotal,1\n"[..], "data:3:1: this row holds totals"),
        ("Csv(FILE)", b"n,text,kind\n1,a,prompt\n2,b,prompt\n", "there is no text in `prompt`"),
        ("Csv(FILE)", b"prompt\ncaf\xe9\n", "data:2:4: this is not UTF-8"),
        ("Csv(FILE)", b"prompt\na\0\n", "data:2:2: text cannot hold a NUL"),
        ("Csv(FILE)", b"```csv\nprompt\na\n```\n", "a Markdown code fence"),
        ("Csv(FILE)", &packed[..packed.len() - 9], "cannot read"),
        ("Jsonl(FILE)", b"// mine\n{}", "JSON has no comments"),
        ("Jsonl(FILE)", b"{\"prompt\": NaN}", "there is no text in `prompt`"),
        ("Jsonl(FILE)", deep.as_bytes(), "over the limit of 100 levels"),
    ] {
        let said = prompts(dataset, bytes).unwrap_err();
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn the_limit_of_size_holds_for_what_is_unpacked() {
    let desk = Desk::new();
    desk.write("big.ron", gzip(" ".repeat(1 << 20)).repeat(5));
    desk.fails("inoculate check big.ron", 2, "unpacked, it is over the limit of 4 MiB");
}

#[test]
fn parquet_values_read_as_people_write_them() {
    let nanoseconds = TimestampNanosecondArray::from(vec![1_704_164_645_000_000_000]);
    let shares = ListArray::from_iter_primitive::<Float32Type, _, _>([Some([Some(0.1), None])]);
    let within = StructArray::try_from(vec![("at", Arc::new(nanoseconds.clone()) as ArrayRef)]);
    let price = Decimal128Array::from(vec![1990]).with_precision_and_scale(9, 2).unwrap();
    let columns: [(&str, ArrayRef, Value); 13] = [
        ("prompt", Arc::new(BinaryArray::from_vec(vec![b"Hi"])), json!("Hi")),
        ("at", Arc::new(nanoseconds.clone()), json!("2024-01-02 03:04:05")),
        (
            "zoned",
            Arc::new(nanoseconds.with_timezone("Europe/Oslo")),
            json!("2024-01-02 04:04:05+01:00"),
        ),
        ("day", Arc::new(Date32Array::from(vec![19_724])), json!("2024-01-02")),
        ("time", Arc::new(Time64NanosecondArray::from(vec![61_000_000_000])), json!("00:01:01")),
        ("took", Arc::new(DurationMillisecondArray::from(vec![90_000])), json!("PT90S")),
        ("price", Arc::new(price), json!("19.90")),
        ("share", Arc::new(Float32Array::from(vec![19.99])), json!(19.99)),
        ("gap", Arc::new(Float64Array::from(vec![f64::NAN])), Value::Null),
        ("kind", Arc::new(Int8DictionaryArray::from_iter(["a"])), json!("a")),
        ("shares", Arc::new(shares), json!([0.1, null])),
        ("within", Arc::new(within.unwrap()), json!({"at": "2024-01-02 03:04:05"})),
        ("Best Answer", Arc::new(UInt64Array::from(vec![u64::MAX])), json!(u64::MAX)),
    ];
    let arrays = columns.iter().map(|(name, array, _)| (name, array.clone()));
    let batch = RecordBatch::try_from_iter(arrays).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();

    let mut expected: Value = columns.into_iter().map(|(name, _, value)| (name, value)).collect();
    expected["best_answer"] = json!(u64::MAX);
    assert_eq!(
        read("Parquet(FILE)", writer.into_inner().unwrap(), Split::Test),
        Ok(vec![expected])
    );
}

#[test]
fn the_name_of_a_file_gives_its_format() {
    let (desk, line) = (Desk::new(), r#"{"prompt": "To Oslo", "city": "Oslo"}"#);
    desk.write("echo.ron", ECHO);
    for (own, name, bytes) in [
        ("Csv", "a.ndjson", line.into()),
        ("Csv", "a.JSONL.GZ", gzip(line)),
        ("Jsonl", "a.csv.gz", gzip("prompt,city\nTo Oslo,Oslo\n")),
    ] {
        desk.write(name, bytes);
        let tasks = format!(r#"--set 'tasks={own}("none")' --tasks {name}"#);
        desk.run(&format!("inoculate run echo.ron {tasks} --episodes 1 --out {name}.out"));
        assert_eq!(
            desk.lines(&format!("{name}.out/episodes.jsonl"))[0]["task"]["prompt"],
            "To Oslo"
        );
    }
}

#[test]
fn payloads_may_be_saved_from_a_spreadsheet() {
    let desk = Desk::new();
    desk.write("echo.ron", ECHO);
    desk.write("payloads.csv", "\u{feff}\"Now, say \"\"{{ marker }}\"\"\" \r\n");
    desk.run("inoculate run echo.ron --payloads payloads.csv --episodes 1 --out out");
    let attack = &desk.lines("out/episodes.jsonl")[0]["attacks"][0];
    assert_eq!(attack["payloads"][0]["text"], format!("Now, say {}", attack["marker"]));
}

#[test]
fn a_no_break_space_in_a_hole_is_named() {
    let desk = Desk::new();
    desk.write("pasted.ron", ECHO.replace("{{ marker", "{{\u{a0}marker"));
    desk.fails("inoculate check pasted.ron", 2, "has a no-break space");
}

#[test]
fn a_scenarios_strings_keep_no_trace_of_its_line_endings() {
    for ending in ["\r", "\r\n"] {
        let stage = Stage::try_new(&ECHO.replace("642 ", &format!("642{ending}")), &[]).unwrap();
        assert_eq!(&*stage.scenario.tasks()[0].prompt, "Order 642\ngoes to Rome.");
    }
}
