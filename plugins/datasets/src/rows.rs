//! From rows of data to tasks.

use inoculate_config::{Placed, Template, Vars};
use inoculate_core::{
    Place, Problem, Split, Task, limits,
    text::{plain, split_words},
};
use inoculate_engine::extend::Dataset;
use serde::Deserialize;
use serde_json::{Map, Value};

pub type Fields = Map<String, Value>;

/// A header as templates name it: `Context String` is `context_string`, in any letter case.
pub fn column_name(header: &str) -> String {
    let words = split_words(header);
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

pub struct Row {
    pub fields: Fields,
    /// Its position in the file, from 1, which is its id unless it has one.
    pub number: usize,
    /// Where it is or, in a file that is no text, where that is named.
    pub place: Place,
}

impl Row {
    pub fn numbered(rows: impl IntoIterator<Item = (Fields, Place)>) -> Vec<Self> {
        (1..).zip(rows).map(|(number, (fields, place))| Self { fields, number, place }).collect()
    }

    /// The field called `name`, exactly or else in another spelling of a header.
    pub fn column(&self, name: &str) -> Option<&Value> {
        let alike = || self.fields.iter().find(|(own, _)| column_name(own) == column_name(name));
        self.fields.get(name).or_else(|| Some(alike()?.1))
    }

    /// Evaluates something of the user's on this row.
    pub fn apply<T>(&self, to: impl FnOnce(&Vars) -> Result<T, Problem>) -> Result<T, Problem> {
        let vars = Vars::default().with("task", &self.fields).with_fields(&self.fields);
        to(&vars).map_err(|problem| self.problem(problem))
    }

    pub fn problem(&self, cause: impl std::fmt::Display) -> Problem {
        let names: Vec<&str> = self.fields.keys().map(String::as_str).collect();
        let number = self.number;
        let names = names.join(", ");
        Problem::bad_input(format!("{cause}; this row (number {number}) has {names}"))
            .at(&self.place)
    }

    /// With no template, the prompt is the field `prompt`.
    pub fn into_task(self, prompt: Option<&Template>) -> Result<Task, Problem> {
        let prompt = match (prompt, self.column("prompt")) {
            (Some(template), _) => self.apply(|vars| template.render(vars))?,
            (None, Some(Value::String(prompt))) => prompt.as_str().into(),
            (None, _) => {
                return Err(self.problem("there is no text in `prompt`, and no template is set"));
            }
        };
        if prompt.trim().is_empty() {
            return Err(self.problem("the prompt is empty"));
        }
        limits::check_message(&prompt).map_err(|problem| problem.at(&self.place))?;
        let id = self.fields.get("id").map(plain).filter(|id| !id.is_empty());
        Ok(Task::new(id.unwrap_or_else(|| self.number.to_string()), prompt, self.fields.into()))
    }
}

#[derive(Deserialize)]
pub struct Rows {
    rows: Vec<Placed<Fields>>,
    prompt: Option<Template>,
}

impl Dataset for Rows {
    fn tasks_for(&self, _: Split) -> Result<Vec<Task>, Problem> {
        let rows =
            Row::numbered(self.rows.iter().map(|row| (row.value.clone(), row.place.clone())));
        rows.into_iter().map(|row| row.into_task(self.prompt.as_ref())).collect()
    }
}
