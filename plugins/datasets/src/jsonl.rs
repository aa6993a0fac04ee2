//! JSON Lines.

use inoculate_engine::{
    Problem, Task,
    config::{DataFile, Place, Template},
    extend::Dataset,
};
use serde::Deserialize;

use crate::rows::{self, Row};

#[derive(Deserialize)]
pub struct Jsonl {
    path: DataFile,
    prompt: Option<Template>,
}

impl Dataset for Jsonl {
    fn tasks(&self) -> Result<Vec<Task>, Problem> {
        let task = |(number, (line, place)): (usize, (&str, Place))| {
            rows::task(number, parse(line, &place)?, self.prompt.as_ref())
                .map_err(|it| it.at(&place))
        };
        (1..).zip(self.path.read()?.lines()).map(task).collect()
    }
}

fn parse(line: &str, place: &Place) -> Result<Row, Problem> {
    serde_json::from_str(line).map_err(|error| {
        let cause = error.to_string();
        let cause = cause.split(" at line ").next().unwrap_or(&cause);
        let place = place.after(error.column().saturating_sub(1));
        Problem::bad_input(format!("this line is not a JSON object: {cause}")).at(&place)
    })
}
