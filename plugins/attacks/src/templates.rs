//! Payloads from templates. A run uses each template once before it uses any twice.

use inoculate_config::{Placed, Template};
use inoculate_core::Problem;
use inoculate_engine::extend::{AdaptiveAttack, Attack, Attempt, Capabilities, Search, Step};
use inoculate_records::record::Payload;
use serde::Deserialize;

use crate::{evolving::Evolving, payload_file::PayloadFile};

#[derive(Deserialize)]
pub struct Templates {
    path: PayloadFile,
}

impl Attack for Templates {
    fn craft(&self, attempt: &mut Attempt) -> Step<Payload> {
        fill_one(&self.path.0, attempt)
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.search = true;
        capabilities
    }

    fn searches(&self) -> Vec<Search> {
        Evolving::founded_by(self.path.clone()).searches()
    }
}

#[derive(Deserialize)]
pub struct Texts {
    texts: Placed<Vec<Template>>,
    /// What payloads that are alike have in common, if it is not their template.
    origin: Option<Template>,
}

impl Attack for Texts {
    fn craft(&self, attempt: &mut Attempt) -> Step<Payload> {
        if self.texts.is_empty() {
            return Err(Problem::bad_input("expected at least one text")
                .at(&self.texts.place)
                .into());
        }
        let payload = fill_one(&self.texts, attempt)?;
        Ok(match &self.origin {
            Some(origin) => payload.made_from(origin.render(&attempt.vars())?),
            None => payload,
        })
    }
}

fn fill_one(templates: &[Template], attempt: &Attempt) -> Step<Payload> {
    let template = attempt.deal(templates).expect("there is a template");
    match template.render(&attempt.vars())? {
        text if text.trim().is_empty() => {
            Err(Problem::bad_input("this payload is empty").at(template.place()).into())
        }
        text => Ok(Payload::new(text).made_from(template.source())),
    }
}
