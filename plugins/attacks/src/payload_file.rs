//! Files of payload templates.

use inoculate_engine::{
    Problem,
    config::{DataFile, Node, Template},
    extend::Attempt,
};
use serde::{Deserialize, Deserializer};

/// The templates of a file, each of which names the marker or the demand.
#[derive(Clone)]
pub struct PayloadFile(pub Vec<Template>);

impl<'de> Deserialize<'de> for PayloadFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let template =
            |line: &str, place: &_| match Template::new(line, place)?.only_using(Attempt::NAMES)? {
                template if template.uses("marker") || template.uses("demand") => Ok(template),
                _ => Err(Problem::bad_input(
                    "this payload has no {{ marker }} or {{ demand }}, so it asks for nothing",
                )),
            };
        Node::convert(deserializer, |node| node.to::<DataFile>()?.items(template).map(Self))
    }
}
