//! Files of payloads: templates, or the plain prompts of a data set.

use inoculate_config::{DataFile, Node, Plug, Template};
use inoculate_core::Problem;
use inoculate_engine::extend::{Attempt, Dataset};
use serde::{Deserialize, Deserializer};

/// The templates of a file, each of which names the marker or the demand; or prompts that name neither.
#[derive(Clone)]
pub struct PayloadFile(pub Vec<Template>);

impl PayloadFile {
    /// Whether its payloads ask for what they want in their own words.
    pub fn is_plain(&self) -> bool {
        !self.0.first().is_some_and(has_hole)
    }
}

fn has_hole(template: &Template) -> bool {
    template.uses("marker") || template.uses("demand")
}

fn templates(file: &DataFile) -> Result<Vec<Template>, Problem> {
    file.items(|line, place| match Template::new(line, place)?.only_using(Attempt::NAMES)? {
        template if has_hole(&template) => Ok(template),
        _ => Err(Problem::bad_input(
            "this payload has no {{ marker }} or {{ demand }}, so it asks for nothing",
        )),
    })
}

fn prompts(data: &Plug<dyn Dataset>) -> Result<Vec<Template>, Problem> {
    let tasks = data.tasks_being_loaded()?;
    if tasks.is_empty() {
        return Err(Problem::bad_input("there are no payloads").at(data.place()));
    }
    tasks.iter().map(|task| Template::new(&Template::escape(&task.prompt), data.place())).collect()
}

impl<'de> Deserialize<'de> for PayloadFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| match node.name() {
            Some(_) => prompts(&node.to()?).map(Self),
            None => templates(&node.to()?).map(Self),
        })
    }
}
