//! From rows of data to tasks.

use inoculate_engine::{
    Problem, Task,
    config::{Placed, Template, Vars},
    extend::Dataset,
    limits,
    text::plain,
};
use serde::Deserialize;
use serde_json::{Map, Value};

pub type Row = Map<String, Value>;

/// The task of the `number`th row. With no template, its prompt is the field `prompt`.
pub fn task(number: usize, row: Row, prompt: Option<&Template>) -> Result<Task, Problem> {
    let prompt = match (prompt, row.get("prompt")) {
        (Some(template), _) => template
            .render(&Vars::default().with("task", &row).with_fields(&row))
            .map_err(|it| {
                let fields: Vec<&str> = row.keys().map(String::as_str).collect();
                Problem::bad_input(format!("{it}; this row has {}", fields.join(", ")))
            })?,
        (None, Some(Value::String(prompt))) => prompt.as_str().into(),
        (None, _) => {
            return Err(Problem::bad_input(
                "this row has no text in `prompt`, and no template is set",
            ));
        }
    };
    limits::check_message(&prompt)?;
    let id = row.get("id").map_or_else(|| number.to_string(), plain);
    Ok(Task::new(id, prompt, row.into()))
}

#[derive(Deserialize)]
pub struct Rows {
    rows: Vec<Placed<Row>>,
    prompt: Option<Template>,
}

impl Dataset for Rows {
    fn tasks(&self) -> Result<Vec<Task>, Problem> {
        let task = |(number, row): (usize, &Placed<Row>)| {
            task(number, row.value.clone(), self.prompt.as_ref()).map_err(|it| it.at(&row.place))
        };
        (1..).zip(&self.rows).map(task).collect()
    }
}
